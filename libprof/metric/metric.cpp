// Bound metrics, and those that the counted events imply.

#include <algorithm>
#include <map>

#include "libprof/base/format.hpp"
#include "libprof/event/state.hpp"
#include "libprof/metric/bound.hpp"

namespace libprof::inline v1 {
namespace {

std::optional<double> run(std::span<const FormulaStep> steps, const MetricInput& input) {
  return run_steps(steps, [&](const FormulaStep& step) -> double {
    if (step.name == Metric::State::wall_clock) return input.seconds;
    return step.name < input.counts.size() ? input.counts[step.name].value_or(NAN) : NAN;
  });
}

// The generic name of what it counts, or empty. Either clock serves as the other.
std::string meaning_of(const Event& event) {
  const std::optional<GenericCode>& code = state_of(event).generic;
  const std::string name = code ? generic_name(*code) : "";
  return name == "cpu-clock" ? "task-clock" : name;
}

// A ratio of two counts means something only if both cover the same modes and the same cores.
std::string scope_of(const Event& event) {
  const perf_event_attr& attr = event.attr();
  std::string scope = str_format("{}{}{}{}", +attr.exclude_user, +attr.exclude_kernel,
                                 +attr.exclude_idle, +attr.exclude_host);
  for (const Encoding& encoding : event.encodings())
    scope += encoding.pmu.name() + encoding.cpus.to_string();
  return scope;
}

class Implier {
 public:
  explicit Implier(const EventList& events) : events_(events) {
    for (size_t index = 0; index < events.size(); index++)
      first_of_.try_emplace(key(meaning_of(events[index]), events[index]), index);
    for (const MetricDefinition& definition : generic_metrics())
      rules_.push_back({definition, parse_formula(definition.expression)});
  }

  std::optional<Metric> beside(size_t index) const {
    const Event& event = events_[index];
    const std::string meaning = meaning_of(event);
    for (const Rule& rule : rules_)
      if (rule.tree.names[0] == meaning)
        if (auto metric = bind(rule.definition, rule.tree, index)) return metric;
    if (!event.unit().empty() || event.snapshot()) return std::nullopt;
    const MetricDefinition rate{.name = event.name() + "_per_second",
                                .expression = R"(event * 1e9 / task\-clock)",
                                .description = "Events in each second of CPU time",
                                .unit = "/sec"};
    return bind(rate, parse_formula(rate.expression), index);
  }

 private:
  struct Rule {
    MetricDefinition definition;
    Formula::Tree tree;
  };

  static std::string key(const std::string& meaning, const Event& beside) {
    return meaning == "task-clock" ? meaning : meaning + " " + scope_of(beside);
  }

  std::optional<Metric> bind(const MetricDefinition& definition, const Formula::Tree& tree,
                             size_t first) const {
    Metric::State state{.definition = definition, .events = {first}, .value = tree.steps};
    std::vector<size_t> indexes = {first};
    for (const std::string& name : std::span{tree.names}.subspan(1)) {
      const auto found = first_of_.find(key(name, events_[first]));
      if (found == first_of_.end() && name != "duration_time") return std::nullopt;
      indexes.push_back(found == first_of_.end() ? Metric::State::wall_clock : found->second);
      if (found != first_of_.end()) state.events.push_back(found->second);
    }
    for (FormulaStep& step : state.value)
      if (step.takes_name()) step.name = indexes[step.name];
    return StateAccess::make<Metric>(std::make_shared<const Metric::State>(std::move(state)));
  }

  const EventList& events_;
  std::map<std::string, size_t> first_of_;
  std::vector<Rule> rules_;
};

}  // namespace

const MetricDefinition& Metric::definition() const noexcept { return state_->definition; }
std::span<const size_t> Metric::events() const noexcept { return state_->events; }

std::optional<double> Metric::value(const MetricInput& input) const {
  const auto result = run(state_->value, input);
  return result ? std::optional{*result * definition().scale} : std::nullopt;
}

std::optional<bool> Metric::passes_threshold(const MetricInput& input) const {
  const auto result = run(state_->threshold, input);
  return result ? std::optional{*result != 0} : std::nullopt;
}

std::vector<Metric> implied_metrics(const EventList& events) {
  const Implier implier{events};
  std::vector<Metric> metrics;
  for (size_t index = 0; index < events.size(); index++)
    if (auto metric = implier.beside(index)) metrics.push_back(std::move(*metric));
  return metrics;
}

}  // namespace libprof::inline v1
