#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include <libprof/tracer.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/thread.hpp"
#include "libprof/syscalls/call_tracker.hpp"
#include "libprof/syscalls/source.hpp"
#include "libprof/target/command_progress.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::chrono::milliseconds drain_interval{10};

TracerOptions completed(TracerOptions options, const Target& target) {
  if (options.max_buffer_bytes > trace_most_bytes)
    fail(std::errc::value_too_large, "{} bytes of a buffer cannot be copied; ask for at most 4096",
         options.max_buffer_bytes);
  if (options.ring_size > size_t{1} << 30)
    fail(std::errc::value_too_large, "a ring of {} bytes is too large; ask for at most 1 GiB",
         *options.ring_size);
  if (target.system_wide()) options.ignored_pids.push_back(getpid());
  return options;
}

/// While it lives, the calling thread's own calls are not traced.
class OwnCallsUnseen {
 public:
  explicit OwnCallsUnseen(CallSource& source) : source_(source) { source_.set_quiet(true); }
  OwnCallsUnseen(const OwnCallsUnseen&) = delete;
  OwnCallsUnseen& operator=(const OwnCallsUnseen&) = delete;
  ~OwnCallsUnseen() { source_.set_quiet(false); }

 private:
  CallSource& source_;
};

}  // namespace

struct Tracer::State {
  Target target;
  TracerOptions options;
  Signatures signatures{options};
  CallTracker tracker{signatures, options};
  std::unique_ptr<CallSource> source;
  Warnings warnings;
  bool uses_bpf = false;
  bool stopped = false;

  /// Returns why BPF is not used, which matters only if `source` stays null. The prototypes are
  /// read while the kernel verifies the program, since both take about as long. The verifier gives
  /// up on any signal, such as the host's timer, so loading runs on a thread that gets none.
  std::string open_bpf_and_read_prototypes(const Places& places) {
    std::packaged_task<std::string()> load{[&]() -> std::string {
      try {
        if (options.use_bpf) source = open_bpf_source(places, options);
        return "it was not asked for";
      } catch (const Error& error) {
        return error.what();
      }
    }};
    std::packaged_task<void()> read{[&] {
      if (options.report) signatures.read_prototypes();
    }};
    LibraryThread loader = start_thread("libprof-bpf", std::ref(load));
    read();
    loader.join();
    read.get_future().get();
    return load.get_future().get();
  }

  void open(const Places& places) {
    const std::string obstacle = open_bpf_and_read_prototypes(places);
    uses_bpf = source != nullptr;
    if (uses_bpf) return;
    try {
      source = open_tracepoint_source(places.target(), options);
    } catch (const Error& error) {
      throw Error{error.code(),
                  str_format("cannot trace system calls\n  with BPF: {}\n  with tracepoints: {}",
                             obstacle, error.what())};
    }
    if (options.use_bpf && options.report)
      warnings.add(
          Warning::Kind::missing_debug_info,
          "strings, structs and the paths of descriptors are missing, since they need BPF: " +
              obstacle);
  }

  void add_blocked_calls(const Places& places) {
    const auto& ignored = options.ignored_pids;
    for (const Place& thread : places.threads()) {
      if (thread.pid == getpid() || std::count(ignored.begin(), ignored.end(), thread.pid))
        continue;
      if (const std::string entry = blocked_call(thread, signatures); !entry.empty())
        tracker.accept(bytes_of(entry), {});
    }
  }

  size_t drain(const Visitor& visit) {
    const size_t before = tracker.visited();
    source->read([&](Bytes record) { tracker.accept(record, visit); });
    stopped ? tracker.finish(visit) : tracker.catch_up(visit);
    return tracker.visited() - before;
  }
};

Tracer::Tracer(const Target& target, const TracerOptions& options)
    : state_(new State{target, completed(options, target)}) {
  const Places places{target};
  State& state = *state_;
  state.open(places);
  const OwnCallsUnseen unseen{*state.source};
  state.source->start(state.signatures);
  if (options.report && target.kind() != Target::Kind::command) state.add_blocked_calls(places);
}

Tracer::Tracer(Tracer&& other) noexcept = default;
Tracer& Tracer::operator=(Tracer&& other) noexcept = default;
Tracer::~Tracer() = default;

bool Tracer::uses_bpf() const noexcept { return state_->uses_bpf; }
int Tracer::fd() const noexcept { return state_->source->fd(); }

size_t Tracer::drain(const Visitor& visit) {
  const OwnCallsUnseen unseen{*state_->source};
  return state_->drain(visit);
}

size_t Tracer::poll(std::chrono::milliseconds timeout, const Visitor& visit) {
  const OwnCallsUnseen unseen{*state_->source};
  pollfd watched{.fd = fd(), .events = POLLIN};
  ::poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(timeout.count(), 0, INT32_MAX)));
  return state_->drain(visit);
}

size_t Tracer::finish(const Visitor& visit) {
  if (!std::exchange(state_->stopped, true)) state_->source->stop();
  return state_->drain(visit);
}

CommandResult Tracer::run(Command& command, const Visitor& visit) {
  start_for(state_->target, command);
  while (!command.try_wait()) {
    pollfd watched[] = {{.fd = fd(), .events = POLLIN}, {.fd = command.fd(), .events = POLLIN}};
    ::poll(watched, std::size(watched), drain_interval.count());
    drain(visit);
  }
  finish(visit);
  return command.wait();
}

TraceSummary Tracer::summary() const {
  const OwnCallsUnseen unseen{*state_->source};
  TraceSummary summary{.warnings = state_->warnings};
  summary.warnings.add_all(state_->signatures.warnings());
  state_->source->add_losses(summary);
  if (summary.lost)
    summary.warnings.add(Warning::Kind::lost_records,
                         str_format("{} calls were lost, since they came faster than they were "
                                    "read; trace fewer calls, write "
                                    "to a file, or make the ring larger",
                                    summary.lost),
                         summary.lost);
  add_statistics(summary, state_->source->tallies(), state_->signatures);
  return summary;
}

}  // namespace libprof::inline v1
