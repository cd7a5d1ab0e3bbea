#pragma once

#include <atomic>
#include <future>

#include "libprof/base/thread.hpp"

namespace libprof::inline v1 {

/// Calls `work(index)` for each index below `count`. If `helped` is set, a second thread called
/// `name` shares the calls with this one. Throws what `work` throws.
template <class Work>
void share_work(const char* name, bool helped, size_t count, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  if (!helped) return take_turns();
  std::packaged_task<void()> theirs{take_turns};
  std::packaged_task<void()> ours{take_turns};
  LibraryThread helper = start_thread(name, std::ref(theirs));
  ours();
  helper.join();
  ours.get_future().get();
  theirs.get_future().get();
}

}  // namespace libprof::inline v1
