#include <algorithm>
#include <map>
#include <unordered_map>

#include <libprof/latency.hpp>
#include <libprof/sampler.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/latency_probes.hpp"

namespace libprof::inline v1 {
namespace {

/// The kernel follows this many return probes of a thread at once.
constexpr size_t most_nested_returns = 64;

}  // namespace

/// Pairs by the stack pointer, not by order, so that a call that never returns spoils no other.
class CallPairer {
 public:
  CallPairer(Latencies& latencies, const TimingProbes& probes)
      : latencies_(latencies), probes_(probes) {}

  void add(const Record& record) {
    if (const auto sample = record.sample()) {
      add_hit(probes_.functions[*record.event_index()], *sample);
    } else if (const auto ended = record.exit()) {
      threads_.erase(ended->tid);
    } else if (record.type() == RecordType::lost) {
      // With a return and the next entry missing, two calls would pass for a long one.
      threads_.clear();
    }
  }

  bool met_deep_recursion() const { return met_deep_recursion_; }

 private:
  /// A function and its stack pointer.
  using Frame = std::pair<size_t, uint64_t>;
  struct Calls {
    /// Several, if tail calls have led back to the function. One return ends them all.
    std::vector<uint64_t> entered_at;
    uint64_t caller = 0;
    /// The role of the jump, if any, that has just led back to the entry. Another entry without
    /// such a jump means that these calls were abandoned.
    unsigned jump = 0;
  };
  using Frames = std::map<Frame, Calls>;

  void add_hit(size_t function, const Sample& sample) {
    const auto value = [&](std::string_view name) -> uint64_t {
      const auto field = sample.field(name);
      return field ? field->integer() : 0;
    };
    // arm64 may keep a signature in a return address's upper bits.
    const auto address = [&](std::string_view name) { return value(name) << 16 >> 16; };
    Frames& frames = threads_[*sample.tid()];
    const Frame frame{function, value("stack")};
    const uint64_t roles = value("roles");
    const uint64_t time = *sample.time();
    if (roles == 0) {
      met_deep_recursion_ |= frames.size() > most_nested_returns;
      leave(frames, after_return(frames, frame), 0, time);
    }
    if (roles & role_return_site)
      leave(frames, after_return(frames, frame), address("__probe_ip"), time);
    if (roles & role_entry) enter(frames[frame], function, address("caller"), time);
    if (roles & role_return) leave(frames, frames.find(frame), address("caller"), time);
    if (const auto calls = frames.find(frame);
        calls != frames.end() && (roles & (role_loop | role_reentry)))
      calls->second.jump = roles & (role_loop | role_reentry);
  }

  /// Finds the call that has just returned. On x86, `ret` has popped the return address by then, so
  /// the stack pointer is 8 bytes higher than at the entry.
  static Frames::iterator after_return(Frames& frames, Frame frame) {
#ifdef __x86_64__
    const auto after = frames.lower_bound({frame.first, frame.second - 8});
    return after != frames.end() && after->first <= frame ? after : frames.end();
#else
    return frames.find(frame);
#endif
  }

  void enter(Calls& calls, size_t function, uint64_t caller, uint64_t time) {
    const unsigned jump = calls.caller == caller ? std::exchange(calls.jump, 0) : 0;
    if (jump & role_loop) return;
    if (!jump) calls = {.caller = caller};
    calls.entered_at.push_back(time);
    latencies_.functions[function].unfinished++;
  }

  void leave(Frames& frames, Frames::iterator calls, uint64_t caller, uint64_t time) {
    if (calls == frames.end()) return;
    FunctionLatency& function = latencies_.functions[calls->first.first];
    // A different caller means that an exception unwound the call, and its stack slot was reused.
    if (calls->second.caller == caller)
      for (const uint64_t entered_at : calls->second.entered_at) {
        function.unfinished--;
        function.calls.add(std::chrono::nanoseconds(time - entered_at));
      }
    frames.erase(calls);
  }

  Latencies& latencies_;
  const TimingProbes& probes_;
  std::unordered_map<int32_t, Frames> threads_;
  bool met_deep_recursion_ = false;
};

struct LatencyMeter::State {
  State(const std::string& file, const std::vector<std::string>& functions, const Target& target,
        const LatencyOptions& options)
      : probes(add_timing_probes(file, functions, options, latencies)),
        sampler(probes.events, target, {.ring_size = options.ring_size}) {}

  Latencies latencies;
  TimingProbes probes;
  CallPairer pairer{latencies, probes};
  Sampler::Visitor visit = [this](const Record& record) { pairer.add(record); };
  Sampler sampler;
};

LatencyMeter::LatencyMeter(const std::string& file, const std::vector<std::string>& functions,
                           const Target& target, const LatencyOptions& options)
    : state_(std::make_unique<State>(file, functions, target, options)) {}

LatencyMeter::LatencyMeter(LatencyMeter&& other) noexcept = default;
LatencyMeter& LatencyMeter::operator=(LatencyMeter&& other) noexcept = default;
LatencyMeter::~LatencyMeter() = default;

int LatencyMeter::fd() const noexcept { return state_->sampler.fd(); }
void LatencyMeter::drain() { state_->sampler.drain(state_->visit); }

Latencies LatencyMeter::finish() {
  state_->sampler.stop();
  state_->sampler.flush(state_->visit);
  Latencies latencies = state_->latencies;
  latencies.lost = state_->sampler.summary().lost();
  if (latencies.lost)
    latencies.warnings.add(Warning::Kind::lost_records,
                           str_format("{} entries and returns were lost, so calls are missing; use "
                                      "a larger ring (`LatencyOptions::ring_size`)",
                                      latencies.lost),
                           latencies.lost);
  if (!latencies.lost && std::ranges::all_of(latencies.functions, [](const auto& function) {
        return function.calls.count() == 0 && !function.unfinished;
      }))
    latencies.warnings.add(
        Warning::Kind::probe_incomplete,
        "no call was seen: the target never made one, ran only inlined copies, or runs another "
        "file than the one that was probed");
  for (size_t index = 0; index < latencies.functions.size(); index++)
    if (const FunctionLatency& function = latencies.functions[index];
        function.unfinished && state_->probes.misses_returns[index])
      latencies.warnings.add(
          Warning::Kind::probe_incomplete,
          str_format(
              "{} calls of '{}' are not timed, and may have ended in a jump out of its file; "
              "`LatencyOptions::return_probes` follows those, if no exception passes",
              function.unfinished, printable(function.function)),
          function.unfinished, function.unfinished + function.calls.count());
  if (state_->pairer.met_deep_recursion())
    latencies.warnings.add(
        Warning::Kind::limit_reached,
        str_format("the kernel follows only {} nested returns, so deeper calls count as unfinished",
                   most_nested_returns));
  return latencies;
}

}  // namespace libprof::inline v1
