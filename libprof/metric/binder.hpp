#pragma once

#include <map>
#include <string>
#include <vector>

#include "libprof/metric/formula.hpp"

namespace libprof::inline v1 {

/// Gives the names in formulas their meaning on one machine: other metrics, events and constants.
class MetricBinder {
 public:
  /// Of `definitions` with one name and PMU, the first counts.
  MetricBinder(const PmuCatalog& pmus, const MetricOptions& options,
               std::span<const MetricDefinition> definitions);

  /// The steps of `expression`, a formula of `owner`, with other metrics written out and without
  /// the branches that the machine rules out. A step of kind `name` holds an index into `events()`.
  /// Throws for what is malformed or missing.
  std::vector<FormulaStep> bind(const MetricDefinition& owner, const std::string& expression);

  /// All that the formulas so far have named, each once.
  const std::vector<Event>& events() const { return events_; }
  /// Adds the event if it is new.
  size_t index_of(const Event& event);

 private:
  struct Lookup {
    std::optional<Event> event;
    std::string problem;
  };

  size_t emit_formula(const std::string& expression);
  size_t emit_name(const std::string& name);
  size_t emit_metric(const MetricDefinition& metric);
  size_t emit(FormulaStep step);
  std::vector<bool> live_steps(const Formula::Tree& tree);
  double constant(const FormulaStep& step, const std::string& name);
  const Lookup& look_up(const std::string& name);

  const PmuCatalog& pmus_;
  const MetricOptions& options_;
  std::map<std::string, const MetricDefinition*> definitions_;  // by "PMU/name"
  std::map<std::string, Lookup> lookups_;                       // likewise
  std::map<std::string, double> constants_;
  std::map<std::string, size_t> event_indexes_;
  std::vector<Event> events_;
  size_t steps_read_ = 0;

  // Of the formula that is being bound.
  std::string pmu_;
  std::vector<FormulaStep> steps_;
  std::map<const MetricDefinition*, size_t> emitted_;
  std::vector<const MetricDefinition*> open_;
};

}  // namespace libprof::inline v1
