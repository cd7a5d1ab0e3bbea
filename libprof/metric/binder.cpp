#include "libprof/metric/binder.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/state.hpp"
#include "libprof/metric/bound.hpp"
#include "libprof/metric/constants.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

using Kind = FormulaStep::Kind;

constexpr size_t max_reference_depth = 64;
constexpr size_t max_steps = 1'000'000;

// Equal for two events that count the same, whatever they are called.
std::string identity_of(const Event& event) {
  std::string identity = event.tool() ? str_format("{}", static_cast<int>(*event.tool())) : "";
  for (Encoding encoding : event.encodings()) {
    if (const std::optional<GenericCode>& code = state_of(event).generic) {
      encoding.attr->type = code->type;
      encoding.attr->config = code->config;
    }
    str_append(identity, "{} {} {};", encoding.pmu.name(), encoding.cpus.to_string(),
               to_string(encoding.attr));
  }
  return identity + (event.terms().percore ? "percore" : "");
}

// The counters whose readings add up to the event's count: one in each box of each package.
double count_sources(const Event& event, bool each_box) {
  size_t count = 0;
  for (const Encoding& encoding : event.encodings()) {
    count += encoding.pmu.is_uncore() ? std::max<size_t>(encoding.cpus.size(), 1) : 1;
    if (!each_box) break;
  }
  return static_cast<double>(count);
}

// On arm64 an id also stands for the later revisions of its core.
bool is_cpu(const std::string& wanted, const std::string& actual) {
  const auto least = parse_integer<uint64_t>(wanted);
  const auto midr = parse_integer<uint64_t>(actual);
  if (!least || !midr) return id_matches(wanted + "(-.*)?", actual, "strcmp_cpuid_str's argument");
  return (*least & ~midr_revision_bits) == (*midr & ~midr_revision_bits) && *midr >= *least;
}

std::optional<Event> restricted_to(const Event& event, const std::string& pmu) {
  if (pmu.empty() || event.tool() || !event.encodings()[0].pmu.is_hybrid()) return event;
  for (const Event& part : event.unmerged())
    if (part.encodings()[0].pmu.name() == pmu) return part;
  return std::nullopt;
}

}  // namespace

MetricBinder::MetricBinder(const PmuCatalog& pmus, const MetricOptions& options,
                           std::span<const MetricDefinition> definitions)
    : pmus_(pmus), options_(options) {
  for (const MetricDefinition& definition : definitions)
    definitions_.try_emplace(definition.pmu + "/" + to_lower(definition.name), &definition);
}

size_t MetricBinder::index_of(const Event& event) {
  const auto [place, is_new] = event_indexes_.try_emplace(identity_of(event), events_.size());
  if (is_new) events_.push_back(event);
  return place->second;
}

const MetricBinder::Lookup& MetricBinder::look_up(const std::string& name) {
  const auto [place, is_new] = lookups_.try_emplace(pmu_ + "/" + to_lower(name));
  Lookup& lookup = place->second;
  if (!is_new) return lookup;
  try {
    const EventList list = parse_events(name, pmus_, {.regroup = false, .suggest = false});
    if (list.size() == 1) lookup.event = restricted_to(list[0], pmu_);
    if (list.size() > 1) lookup.problem = "it stands for several; name one";
    if (list[0].modifiers().retire_latency) {
      lookup.event.reset();
      lookup.problem = "libprof does not measure retire latencies; choose another metric";
    }
  } catch (const Error& error) {
    if (error.code() != std::errc::invalid_argument) lookup.problem = error.what();
  }
  return lookup;
}

// NaN for a step that is not constant, or whose value is unknown.
double MetricBinder::constant(const FormulaStep& step, const std::string& name) {
  if (step.kind == Kind::is_cpu) return is_cpu(name, pmus_.cpu_id());
  if (step.kind == Kind::name) {
    if (!name.starts_with('#')) return NAN;
    const auto [place, is_new] = constants_.try_emplace(to_lower(name.substr(1)));
    if (is_new) place->second = machine_constant(place->first, pmus_, options_).value_or(NAN);
    return place->second;
  }
  const std::optional<Event>& event = look_up(name).event;
  if (step.kind == Kind::has_event) return event.has_value();
  if (!event) return NAN;
  if (step.kind == Kind::event_scale) return event->scale();
  return count_sources(*event, step.kind == Kind::source_count);
}

std::vector<bool> MetricBinder::live_steps(const Formula::Tree& tree) {
  std::vector<double> values;
  for (const FormulaStep& step : tree.steps)
    values.push_back(step.takes_name() ? constant(step, tree.names[step.name])
                                       : step.compute(values));

  std::vector<bool> live(tree.steps.size());
  live.back() = true;
  for (size_t index = live.size(); index-- > 0;) {
    const FormulaStep& step = tree.steps[index];
    if (!live[index]) continue;
    const double condition = step.kind == Kind::choose ? values[step.operands[1]] : NAN;
    const size_t ruled_out = std::isnan(condition) ? SIZE_MAX : condition != 0 ? 2 : 0;
    for (size_t operand = 0; operand < step.operand_count(); operand++)
      if (operand != ruled_out) live[step.operands[operand]] = true;
  }
  return live;
}

size_t MetricBinder::emit(FormulaStep step) {
  steps_.push_back(step);
  return steps_.size() - 1;
}

size_t MetricBinder::emit_metric(const MetricDefinition& metric) {
  if (const auto done = emitted_.find(&metric); done != emitted_.end()) return done->second;
  if (open_.size() > max_reference_depth)
    fail(std::errc::value_too_large, "metrics refer to each other more than {} deep; flatten them",
         max_reference_depth);
  open_.push_back(&metric);
  const size_t result = emit_formula(metric.expression);
  open_.pop_back();
  return emitted_[&metric] = result;
}

size_t MetricBinder::emit_name(const std::string& name) {
  auto found = definitions_.find(pmu_ + "/" + to_lower(name));
  if (found == definitions_.end()) found = definitions_.find("/" + to_lower(name));
  const MetricDefinition* metric = found == definitions_.end() ? nullptr : found->second;
  if (metric && std::find(open_.begin(), open_.end(), metric) == open_.end())
    return emit_metric(*metric);

  const Lookup& lookup = look_up(name);
  if (!lookup.event && metric)
    fail(std::errc::invalid_argument, "'{}' is defined in terms of itself; break the circle",
         printable(name));
  if (!lookup.problem.empty())
    fail(std::errc::not_supported, "cannot use the event '{}': {}", printable(name),
         lookup.problem);
  if (!lookup.event)
    fail(std::errc::not_supported,
         "this machine has no event or metric '{}'; `list_events` shows what there is. In a "
         "formula, write '\\-' for a dash in a name and '@' for a slash",
         printable(name));
  if (lookup.event->tool() == ToolEvent::duration_time)
    return emit({.kind = Kind::name, .name = Metric::State::wall_clock});
  const size_t count = emit({.kind = Kind::name, .name = index_of(*lookup.event)});
  if (!lookup.event->tool()) return count;
  return emit({.kind = Kind::divide, .operands = {count, emit({.number = 1e9})}});
}

size_t MetricBinder::emit_formula(const std::string& expression) {
  const Formula::Tree tree = parse_formula(expression);
  steps_read_ += tree.steps.size();
  if (steps_read_ > max_steps)
    fail(std::errc::value_too_large,
         "written out, these metrics pass the limit of {} operations; ask for fewer", max_steps);
  const std::vector<bool> live = live_steps(tree);
  std::vector<size_t> places(tree.steps.size());
  for (size_t index = 0; index < places.size(); index++) {
    if (!live[index]) continue;
    FormulaStep step = tree.steps[index];
    if (!step.takes_name()) {
      for (size_t& operand : step.operands) operand = places[operand];
      places[index] = emit(step);
      continue;
    }
    const std::string& name = tree.names[step.name];
    if (const double value = constant(step, name); !std::isnan(value))
      places[index] = emit({.number = value});
    else if (step.kind == Kind::name && !name.starts_with('#'))
      places[index] = emit_name(name);
    else
      fail(std::errc::not_supported, "this machine has no {} '{}'; choose another metric",
           name.starts_with('#') ? "value for the constant" : "event", printable(name));
  }
  return places.back();
}

std::vector<FormulaStep> MetricBinder::bind(const MetricDefinition& owner,
                                            const std::string& expression) {
  pmu_ = owner.pmu;
  steps_.clear();
  emitted_.clear();
  open_.clear();
  // A threshold may name its own metric; the metric's own formula may not.
  if (&expression == &owner.expression) open_.push_back(&owner);
  try {
    const size_t result = emit_formula(expression);
    steps_.resize(result + 1);
  } catch (const Error& error) {
    const bool is_inner = !open_.empty() && open_.back() != &owner;
    throw Error{
        error.code(),
        str_format("the metric '{}'{}: {}", printable(owner.name),
                   is_inner ? str_format(", through '{}'", printable(open_.back()->name)) : "",
                   error.what())};
  }
  return std::move(steps_);
}

}  // namespace libprof::inline v1
