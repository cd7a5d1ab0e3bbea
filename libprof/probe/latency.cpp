#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <libprof/latency.hpp>
#include <libprof/sampler.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/function_names.hpp"
#include "libprof/probe/instructions.hpp"
#include "libprof/probe/sites.hpp"

namespace libprof::inline v1 {
namespace {

/// The kernel follows this many returns of a thread at once.
constexpr size_t most_nested_returns = 64;

struct TimingProbes {
  Probe entries;
  Probe returns;
};

/// The kernel's own way to probe a return replaces the return address, which ends the program if an
/// exception passes, and works only so deep. So the return instructions are probed where they are
/// the only way out.
TimingProbes timing_probes(const ProbedProgram& program, const std::string& function,
                           const std::vector<ProbeSite>& sites) {
  const Probe blank{.name = to_probe_name(function, longest_event_name),
                    .binary = program.path(),
                    .point = function};
  const auto add = [&](Probe& probe, uint64_t address, const FunctionSymbol* symbol) {
    probe.places.push_back({.definition = program.place_text(address, symbol) + " stack=$stack"});
  };
  TimingProbes probes{blank, blank};
  std::set<uint64_t> returns;
  for (const ProbeSite& site : sites) {
    add(probes.entries, site.address, site.symbol);
    const auto own = site.symbol ? return_instructions(program, *site.symbol) : std::nullopt;
    // Of two probes on one instruction, either may be first.
    probes.returns.at_return |= !own || std::count(own->begin(), own->end(), site.address);
    if (own) returns.insert(own->begin(), own->end());
  }
  if (probes.returns.at_return)
    probes.returns.places = probes.entries.places;
  else
    for (const uint64_t address : returns) add(probes.returns, address, nullptr);
  return probes;
}

/// Event 2N is the entry of function N, and the next its return. Both fetch the stack pointer.
EventList add_timing_probes(const std::string& file, const std::vector<std::string>& functions,
                            const ProbeOptions& options, Latencies& latencies) {
  if (functions.empty())
    fail(std::errc::invalid_argument, "there is no function to time; name one");
  ProbedProgram program =
      file.empty() ? ProbedProgram{ProbedProgram::Kernel{}, options} : ProbedProgram{file, options};
  std::vector<TimingProbes> all;
  for (const std::string& function : functions) {
    ProbeRequest request = parse_probe_request(function);
    if (request.function.empty() || request.line || request.offset || request.at_return ||
        !request.line_pattern.empty() || !request.arguments.empty())
      fail(std::errc::invalid_argument, "'{}' is not just a function; only whole ones are timed",
           printable(function));
    request.at_return = true;
    const bool is_glob = FunctionPattern{request.function}.is_glob();
    std::map<std::string, std::vector<ProbeSite>> by_name;
    for (const ProbeSite& site : find_sites(program, request, latencies.warnings))
      by_name[is_glob ? site.function : request.point].push_back(site);
    for (const auto& [name, sites] : by_name) all.push_back(timing_probes(program, name, sites));
  }
  const ProbeRegistry table{options.tracefs};
  EventList events;
  for (const TimingProbes& probes : all) {
    latencies.functions.push_back({probes.entries.point});
    for (const Probe* probe : {&probes.entries, &probes.returns})
      events.append(table.add_temporary(*probe).renamed(probe->point));
  }
  return events;
}

}  // namespace

/// Pairs by the stack pointer, not by order, so that a call that never returns spoils no other.
class CallPairer {
 public:
  explicit CallPairer(Latencies& latencies) : latencies_(latencies) {}

  void add(const Record& record) {
    if (const auto sample = record.sample()) {
      const size_t function = *record.event_index() / 2;
      const auto stack = sample->field("stack");
      const Frame frame{function, stack ? stack->integer() : 0};
      if (*record.event_index() % 2 == 0)
        enter(threads_[*sample->tid()], frame, *sample->time());
      else
        leave(threads_[*sample->tid()], frame, *sample->time(),
              sample->field("__probe_ret_ip").has_value());
    } else if (const auto ended = record.exit()) {
      threads_.erase(ended->tid);
    } else if (record.type() == RecordType::lost) {
      // With a return and the next entry missing, two calls would pass for a long one.
      threads_.clear();
    }
  }

  bool met_deep_recursion() const { return met_deep_recursion_; }

 private:
  /// A function and its stack pointer. Tail calls put several entries at one.
  using Frame = std::pair<size_t, uint64_t>;
  using Entries = std::multimap<Frame, uint64_t>;

  void enter(Entries& entries, Frame frame, uint64_t time) {
    latencies_.functions[frame.first].unfinished++;
    const auto first = entries.lower_bound(frame);
    if (entries.size() > most_nested_returns && first != entries.end() && first->first == frame)
      entries.erase(first);
    entries.emplace(frame, time);
  }

  void leave(Entries& entries, Frame frame, uint64_t time, bool is_replaced_return) {
    // On x86 the kernel's return probes come after the return has popped its address.
    auto entry = entries.upper_bound(frame);
    if (entry == entries.begin() || (--entry)->first < Frame{frame.first, frame.second - 8}) return;
    FunctionLatency& function = latencies_.functions[frame.first];
    function.unfinished--;
    function.calls.add(std::chrono::nanoseconds(time - entry->second));
    met_deep_recursion_ |= entries.size() > most_nested_returns && is_replaced_return;
    entries.erase(entry);
  }

  Latencies& latencies_;
  std::unordered_map<int32_t, Entries> threads_;
  bool met_deep_recursion_ = false;
};

struct LatencyMeter::State {
  State(const std::string& file, const std::vector<std::string>& functions, const Target& target,
        const LatencyOptions& options)
      : sampler(add_timing_probes(file, functions, options.probes, latencies), target,
                {.ring_size = options.ring_size}) {}

  Latencies latencies;
  CallPairer pairer{latencies};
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
  if (state_->pairer.met_deep_recursion())
    latencies.warnings.add(
        Warning::Kind::limit_reached,
        str_format("the kernel follows only {} nested returns, so deeper calls count as unfinished",
                   most_nested_returns));
  return latencies;
}

}  // namespace libprof::inline v1
