#pragma once

// The open events of a modelled machine. Behind each is a software event of the real kernel.

#include <list>
#include <span>

#include "model.hpp"

namespace stand_in {

/// An attr with room for the fields that are newer than this system's header.
union WideAttr {
  char bytes[512];
  perf_event_attr fields;
};

struct Event {
  perf_event_attr attr{};  // as the command gave it
  int tid = -1;
  int cpu = -1;
  int owner = 0;                       // the process that opened it
  int holder_tid = 0, holder_fd = -1;  // where a descriptor of it was last seen there
  int fd = -1;                         // of the software event, in this process
  uint64_t id = 0;
  const Pmu* pmu = nullptr;
  uint64_t code = 0;
  bool privileged = false;
  bool enabled = false;
  Event* leader = nullptr;
  /// Of a leader: itself and its members, in the order of a group's read.
  std::vector<Event*> group;
  /// Of a leader: the part of the time in which the group has its counters.
  double share = 1;
  /// The software event's last readings, and how much of them fell outside the group's turns.
  uint64_t last_value = 0, last_running = 0;
  double missed_value = 0, missed_running = 0;

  /// The value of the last line with this keyword that applies to the event.
  std::string setting(const std::string& keyword, const std::string& otherwise = {}) const;
  double number(const std::string& keyword, double otherwise) const;
  /// How often it happens for each count of the software event.
  double rate() const { return number("rate", 1); }
  /// The PMU whose counters its group takes, if any.
  const Pmu* hardware() const;
  /// Turns the software event's reading, in the layout of `read_format`, into the PMU's. Returns
  /// the number of words in it.
  size_t correct_reading(std::span<uint64_t> words);
};

bool is_field(const std::string& name);

class Events {
 public:
  /// `host_cpus` are the real CPUs on which the command runs.
  Events(const Model& model, std::set<int> host_cpus)
      : model_(model), host_cpus_(std::move(host_cpus)) {}

  /// `event` has its attr, place, owner and leader. Null, with errno set, if it is refused.
  Event* open(Event event, WideAttr attr, int pid_or_cgroup, unsigned long flags);
  void close(Event& event);
  /// As the system call, with minus the errno for a failure.
  long read(Event& event, std::span<uint64_t> words);
  /// To be called after anything that changes which groups want counters.
  void schedule();

  Event* with_id(uint64_t id);
  std::list<Event>& all() { return events_; }

 private:
  int find_pmu(Event& event) const;
  int refusal(Event& event) const;
  int open_software_event(const Event& event, WideAttr attr, int pid, unsigned long flags) const;
  double share_of(const Event& leader) const;

  const Model& model_;
  std::set<int> host_cpus_;
  std::list<Event> events_;
};

}  // namespace stand_in
