#pragma once

#include <functional>
#include <vector>

#include <libprof/record.hpp>

#include "libprof/record/encode.hpp"

namespace libprof::inline v1 {

/// Holds the records of several rings until it is their turn. They are copied here so that the
/// rings are empty again before anything slow is done with them.
class MergeQueue {
 public:
  /// A stack dump is stored without the room that the kernel did not fill. A record without a time
  /// follows the one before it.
  void push(const Record& record);

  /// Gives up the records up to `time`, in time order and, for equal times, in the order they came.
  /// If `visit` throws, the next call goes on after the record that it got.
  void pop_until(uint64_t time, const std::function<void(Bytes)>& visit);

  bool empty() const { return next_ == entries_.size(); }
  size_t byte_count() const { return bytes_.size(); }
  /// Of all the records ever pushed.
  uint64_t newest_time() const { return newest_time_; }
  /// Of the last record that was given up.
  uint64_t popped_time() const { return popped_time_; }
  /// The median timestamp of the records in the queue.
  uint64_t median_time();

 private:
  struct Entry {
    uint64_t time;
    uint64_t offset : 48;
    uint64_t size : 16;
  };

  void append(Bytes bytes);
  bool append_without_unused_stack(const Record& record);
  void sort();
  void drop_popped();

  ByteBuffer bytes_;
  ByteBuffer spare_;
  std::vector<Entry> entries_;
  size_t next_ = 0;
  bool sorted_ = true;
  uint64_t last_time_ = 0;
  uint64_t newest_time_ = 0;
  uint64_t popped_time_ = 0;
};

}  // namespace libprof::inline v1
