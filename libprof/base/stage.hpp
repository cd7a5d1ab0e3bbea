#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "libprof/base/thread.hpp"

namespace libprof::inline v1 {

/// The later stage of a pipeline: it consumes batches in order, on a thread of its own that starts
/// with the first one. Batches that still wait when it is destroyed are dropped.
template <class Batch>
class Stage {
 public:
  /// At most `capacity` batches wait. With 0 there is no thread, and `push` consumes at once.
  Stage(const char* name, size_t capacity, std::function<void(Batch&)> consume)
      : name_(name), capacity_(capacity), consume_(std::move(consume)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  ~Stage() {
    if (!thread_.joinable()) return;
    change([&] { stopping_ = true; });
    thread_.join();
  }

  /// Takes the batch, and leaves an empty one that may have a consumed one's memory. Throws what
  /// consuming an earlier batch threw.
  void push(Batch& batch) {
    if (capacity_ == 0) {
      consume_(batch);
      batch.clear();
      return;
    }
    if (!thread_.joinable()) thread_ = start_thread(name_, [this] { run(); });
    wait_for_room(capacity_ - 1);
    change([&] {
      waiting_.push_back(std::exchange(batch, {}));
      if (spares_.empty()) return;
      batch = std::move(spares_.back());
      spares_.pop_back();
    });
  }

  /// Waits until every batch is consumed. Throws as `push` does.
  void finish() { wait_for_room(0); }

 private:
  template <class Change>
  void change(Change&& apply) {
    {
      const std::lock_guard lock{mutex_};
      apply();
    }
    changed_.notify_one();
  }

  void wait_for_room(size_t most) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return waiting_.size() <= most || failure_; });
    if (failure_) std::rethrow_exception(failure_);
  }

  Batch* next() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return !waiting_.empty() || stopping_; });
    return stopping_ ? nullptr : &waiting_.front();
  }

  void run() {
    try {
      while (Batch* batch = next()) {
        consume_(*batch);
        batch->clear();
        change([&] {
          spares_.push_back(std::move(*batch));
          waiting_.pop_front();
        });
      }
    } catch (...) {
      change([&] { failure_ = std::current_exception(); });
    }
  }

  const char* name_;
  size_t capacity_;
  std::function<void(Batch&)> consume_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> waiting_;  // the first stays here while it is consumed
  std::vector<Batch> spares_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  LibraryThread thread_;
};

}  // namespace libprof::inline v1
