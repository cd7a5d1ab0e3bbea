#include "libprof/probe/latency_probes.hpp"

#include <elf.h>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/function_names.hpp"
#include "libprof/probe/instructions.hpp"
#include "libprof/probe/sites.hpp"

namespace libprof::inline v1 {
namespace {

struct TimedFunction {
  std::string name;
  std::vector<ProbeSite> entries;
  bool from_glob = false;
  /// TimingRole's bits, by address.
  std::map<uint64_t, unsigned> roles;
  /// The entries of those of its copies whose exits are not all known.
  std::set<uint64_t> open_ended;
};

std::vector<TimedFunction> find_functions(ProbedProgram& program,
                                          const std::vector<std::string>& names,
                                          Warnings& warnings) {
  std::vector<TimedFunction> functions;
  for (const std::string& typed : names) {
    ProbeRequest request = parse_probe_request(typed);
    if (request.function.empty() || request.line || request.offset || request.at_return ||
        !request.line_pattern.empty() || !request.arguments.empty())
      fail(std::errc::invalid_argument, "'{}' is not just a function; only whole ones are timed",
           printable(typed));
    request.at_return = true;
    const bool is_glob = FunctionPattern{request.function}.is_glob();
    std::map<std::string, std::vector<ProbeSite>> by_name;
    for (const ProbeSite& site : find_sites(program, request, warnings))
      by_name[is_glob ? site.function : request.point].push_back(site);
    for (auto& [name, sites] : by_name) functions.push_back({name, std::move(sites), is_glob});
  }
  return functions;
}

void add_exits(const ProbedProgram& program, TimedFunction& function) {
  for (const ProbeSite& entry : function.entries) {
    const FunctionExits exits =
        entry.symbol ? exits_of(program, *entry.symbol) : FunctionExits{.complete = false};
    function.roles[entry.address] |= role_entry;
    for (const uint64_t address : exits.returns) function.roles[address] |= role_return;
    for (const uint64_t address : exits.loops) function.roles[address] |= role_loop;
    for (const uint64_t address : exits.reentries) function.roles[address] |= role_reentry;
    if (!exits.complete) function.open_ended.insert(entry.address);
  }
}

/// A call that leaves by a jump to another file is seen again where it returns to.
void add_return_sites(const ProbedProgram& program, std::vector<TimedFunction>& functions) {
  std::set<uint64_t> wanted;
  for (const TimedFunction& function : functions)
    wanted.insert(function.open_ended.begin(), function.open_ended.end());
  auto sites = return_sites(program, wanted);
  for (TimedFunction& function : functions)
    for (const uint64_t entry : function.open_ended)
      if (sites[entry].size() <= program.options().max_places)
        for (const uint64_t address : sites[entry]) function.roles[address] |= role_return_site;
}

/// The probe on its instructions and then, with `replaces_return`, its return probe.
std::vector<Probe> probes_for(const ProbedProgram& program, const TimedFunction& function,
                              bool replaces_return) {
  Probe probe{.name = to_probe_name(function.name, longest_event_name),
              .binary = program.path(),
              .point = function.name};
  if (!replaces_return) {
    const char* caller = program.machine() == EM_AARCH64 ? "%x30" : "$stack0";
    for (const auto& [address, roles] : function.roles)
      probe.places.push_back(
          {.definition = str_format("{} stack=$stack roles=\\{}:u8 caller={}",
                                    program.place_text(address, nullptr), roles, caller)});
    return {probe};
  }
  Probe returns = probe;
  returns.at_return = true;
  for (const ProbeSite& entry : function.entries) {
    const std::string place = program.place_text(entry.address, entry.symbol) + " stack=$stack";
    returns.places.push_back({.definition = place});
    probe.places.push_back({.definition = str_format("{} roles=\\{}:u8", place, +role_entry)});
  }
  return {probe, returns};
}

}  // namespace

TimingProbes add_timing_probes(const std::string& file, const std::vector<std::string>& functions,
                               const LatencyOptions& options, Latencies& latencies) {
  if (functions.empty())
    fail(std::errc::invalid_argument, "there is no function to time; name one");
  ProbedProgram program = file.empty() ? ProbedProgram{ProbedProgram::Kernel{}, options.probes}
                                       : ProbedProgram{file, options.probes};
  std::vector<TimedFunction> found = find_functions(program, functions, latencies.warnings);
  for (TimedFunction& function : found) add_exits(program, function);
  const bool may_replace_returns = program.is_kernel() || options.return_probes;
  if (!may_replace_returns) add_return_sites(program, found);

  const ProbeRegistry table{options.probes.tracefs};
  TimingProbes timing;
  std::string refusal;
  for (const TimedFunction& function : found) {
    const bool misses_returns = !function.open_ended.empty() && !may_replace_returns;
    if (misses_returns && std::ranges::none_of(function.roles, [](const auto& place) {
          return place.second & (role_return | role_return_site);
        })) {
      refusal = str_format(
          "'{}' cannot be timed safely: it ends in a jump out of this file, or cannot be decoded; "
          "time its callee or its caller, or use `LatencyOptions::return_probes` if no exception "
          "passes through it",
          printable(function.name));
      if (!function.from_glob) break;
      latencies.warnings.add(Warning::Kind::probe_incomplete, std::exchange(refusal, {}));
      continue;
    }
    for (const Probe& probe :
         probes_for(program, function, !function.open_ended.empty() && may_replace_returns)) {
      timing.events.append(table.add_temporary(probe).renamed(probe.point));
      timing.functions.push_back(latencies.functions.size());
    }
    latencies.functions.push_back({function.name});
    timing.misses_returns.push_back(misses_returns);
  }
  if (refusal.empty() && timing.functions.empty()) refusal = latencies.warnings.back();
  if (!refusal.empty()) throw Error(std::errc::not_supported, refusal);
  return timing;
}

}  // namespace libprof::inline v1
