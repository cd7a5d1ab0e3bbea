#include "libprof/replay/threads.hpp"

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

// A thread is still sampled for a moment after its EXIT record.
constexpr size_t exited_threads_kept = 1024;
constexpr size_t most_mappings = 4 << 20;

}  // namespace

std::shared_ptr<AddressSpace> ThreadTable::space_of(int32_t pid) {
  std::weak_ptr<AddressSpace>& known = spaces_[pid];
  std::shared_ptr<AddressSpace> space = known.lock();
  if (!space) {
    known = space = std::make_shared<AddressSpace>();
    touch(*space);
  }
  return space;
}

ReplayedThread& ThreadTable::look_up(int32_t pid, int32_t tid) {
  const auto [entry, added] = threads_.try_emplace(tid);
  ReplayedThread& thread = entry->second;
  if (added) {
    thread.tid = tid;
    thread.comm = intern(tid == 0 ? "swapper" : ":" + std::to_string(tid));
  }
  // A thread that has been reaped is sampled with pid -1.
  if (!thread.space || (thread.pid != pid && pid != -1)) {
    thread.pid = pid;
    thread.space = space_of(pid);
  }
  return thread;
}

void ThreadTable::map(int32_t pid, int32_t tid, const Mapping& mapping) {
  AddressSpace& space = *find(pid, tid).space;
  mappings_copied_ += space.shared_size();
  space.insert(mapping);
  touch(space);
  if (mappings_copied_ < most_mappings / 8) return;
  mappings_copied_ = 0;
  size_t count = 0;
  for (const auto& [process, known] : spaces_)
    if (const auto other = known.lock()) count += other->own_size();
  if (count > most_mappings)
    fail(std::errc::value_too_large,
         "the processes have {} mappings at once, past the limit of {}; record fewer of them, or "
         "without `PERF_SAMPLE_ADDR`",
         count, most_mappings);
}

void ThreadTable::rename(const CommRecord& comm) {
  ReplayedThread& thread = find(comm.pid, comm.tid);
  thread.comm = intern(std::string{comm.name});
  thread.named = true;
  if (!comm.exec) return;
  thread.exited = false;  // another thread's exec takes over the leader's id
  thread.space->begin_exec();
  touch(*thread.space);
}

void ThreadTable::fork(const TaskRecord& task) {
  const ReplayedThread parent = find(task.parent_pid, task.parent_tid);
  last_ = nullptr;
  if (!task.synthesized) {
    threads_.erase(task.tid);
    if (task.pid != task.parent_pid) spaces_.erase(task.pid);
  }
  // Names are kept for ever, so a thread that inherits one is not given ":TID" first.
  if (parent.named) threads_.try_emplace(task.tid, ReplayedThread{.tid = task.tid});
  ReplayedThread& child = find(task.pid, task.tid);
  if (parent.named && !child.named) {
    child.comm = parent.comm;
    child.named = true;
  }
  if (!task.synthesized && task.pid != task.parent_pid) {
    *child.space = *parent.space;
    touch(*child.space);
  }
}

void ThreadTable::exit(const TaskRecord& task) {
  find(task.pid, task.tid).exited = true;
  exited_.push_back(task.tid);
  if (exited_.size() <= exited_threads_kept) return;
  const auto oldest = threads_.find(exited_.front());
  exited_.pop_front();
  if (oldest == threads_.end() || !oldest->second.exited) return;
  const int32_t pid = oldest->second.pid;
  threads_.erase(oldest);
  last_ = nullptr;
  if (spaces_[pid].expired()) spaces_.erase(pid);
}

}  // namespace libprof::inline v1
