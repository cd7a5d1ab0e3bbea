#include "libprof/sampling/task_ledger.hpp"

namespace libprof::inline v1 {

void TaskLedger::note(const Record& record) {
  if (const auto mmap = record.mmap()) {
    note_mapping(*mmap, record);
  } else if (const auto fork = record.fork()) {
    note_fork(*fork);
  } else if (const auto comm = record.comm()) {
    Process& process = processes_[comm->pid];
    if (comm->exec) process = {.parent = process.parent};
    process.thread_names[comm->tid] = comm->name;
  } else if (const auto exit = record.exit()) {
    const auto process = processes_.find(exit->pid);
    if (process == processes_.end()) return;
    process->second.thread_names.erase(exit->tid);
    if (process->second.thread_names.empty()) processes_.erase(process);
  }
}

void TaskLedger::note_fork(const TaskRecord& fork) {
  const auto parent = fork.synthesized ? processes_.end() : processes_.find(fork.parent_pid);
  Process& process = processes_[fork.pid];
  std::string name;
  if (parent != processes_.end()) {
    const auto& names = parent->second.thread_names;
    if (const auto found = names.find(fork.parent_tid); found != names.end()) name = found->second;
  }
  if (fork.pid != fork.parent_pid) {
    process = {.parent = fork.parent_pid};
    if (parent != processes_.end()) process.mappings = parent->second.mappings;
  }
  process.thread_names[fork.tid] = std::move(name);
}

void TaskLedger::note_mapping(const MmapRecord& mmap, const Record& record) {
  std::shared_ptr<Mappings>& own = processes_[mmap.pid].mappings;
  if (own.use_count() != 1) own = std::make_shared<Mappings>(mappings_of(mmap.pid));
  Mappings& mappings = *own;
  const uint64_t end = mmap.start + mmap.length;
  if (end <= mmap.start) return;
  for (const uint64_t edge : {mmap.start, end}) {
    auto cut = mappings.lower_bound(edge);
    if (cut == mappings.begin()) continue;
    --cut;
    if (cut->second.end <= edge) continue;
    mappings.emplace(edge, cut->second);
    cut->second.end = edge;
  }
  mappings.erase(mappings.lower_bound(mmap.start), mappings.lower_bound(end));
  mappings.emplace(mmap.start, Mapping{end, OwnedRecord{record}});
}

const TaskLedger::Mappings& TaskLedger::mappings_of(int32_t pid) const {
  const auto process = processes_.find(pid);
  return process != processes_.end() && process->second.mappings ? *process->second.mappings
                                                                 : none_;
}

const TaskLedger::Mapping* TaskLedger::mapping_at(int32_t pid, uint64_t address) const {
  const Mappings& mappings = mappings_of(pid);
  const auto above = mappings.upper_bound(address);
  if (above == mappings.begin()) return nullptr;
  const Mapping& mapping = std::prev(above)->second;
  return address < mapping.end ? &mapping : nullptr;
}

void TaskLedger::describe(ByteBuffer& out, const Attr& attr, uint64_t time) const {
  for (const auto& [pid, process] : processes_) {
    for (const auto& [tid, name] : process.thread_names) {
      const SampleId id{.pid = pid, .tid = tid, .time = time};
      const int32_t creator = tid == pid ? process.parent : pid;
      append_fork(out, {pid, creator, tid, creator, time, true}, attr, id);
      append_comm(out, {pid, tid, name}, attr, id);
    }
    for (const auto& [start, mapping] : mappings_of(pid)) {
      MmapRecord mmap = *mapping.record->mmap();
      mmap.file_offset += start - mmap.start;
      mmap.start = start;
      mmap.length = mapping.end - start;
      if (pid != -1) mmap.pid = mmap.tid = pid;
      append_mmap(out, mmap, attr, {.pid = mmap.pid, .tid = mmap.tid, .time = time});
    }
  }
}

}  // namespace libprof::inline v1
