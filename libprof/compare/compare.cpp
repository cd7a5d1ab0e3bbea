#include <algorithm>

#include <libprof/compare.hpp>
#include <libprof/counters.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

/// Every run's values, by quantity and candidate.
class Samples {
 public:
  explicit Samples(std::vector<std::string> candidates) : result_{std::move(candidates)} {}

  void note(Warning::Kind kind, std::string text) { result_.warnings.add(kind, std::move(text)); }

  void add(size_t candidate, const std::string& name, const std::string& unit, double value) {
    size_t index = 0;
    while (index < values_.size() && result_.quantities[index].name != name) index++;
    if (index == values_.size()) {
      result_.quantities.push_back({name, unit});
      values_.emplace_back(result_.candidates.size());
    }
    // An event that is named twice is still one measurement.
    if (auto& values = values_[index][candidate]; values.size() <= round) values.push_back(value);
  }

  void add(size_t candidate, const Counters& counters, const Counts& counts, bool metrics) {
    result_.warnings.add_all(counters.warnings());
    for (const Count& count : counts) {
      if (count.has_value())
        add(candidate, count.name(), count.unit(), count.value());
      else
        note(Warning::Kind::event_unavailable, count.reason());
      if (count.status() == CountStatus::scaled)
        note(Warning::Kind::multiplexed,
             str_format("'{}' shared the PMU, and is scaled", printable(count.name())));
    }
    for (const CountMetric& metric : metrics ? counts.metrics() : std::vector<CountMetric>{})
      if (metric.value) add(candidate, metric.name, metric.unit, *metric.value);
  }

  Comparison finish() {
    for (size_t index = 0; index < values_.size(); index++) {
      Comparison::Quantity& quantity = result_.quantities[index];
      for (const std::vector<double>& values : values_[index]) {
        quantity.statistics.push_back(Statistics::of(values));
        quantity.changes.push_back(
            quantity.changes.empty()
                ? RelativeChange{}
                : RelativeChange::between(quantity.statistics.front(), quantity.statistics.back()));
      }
    }
    std::erase_if(result_.quantities, [](const Comparison::Quantity& quantity) {
      return std::any_of(quantity.statistics.begin(), quantity.statistics.end(),
                         [](const Statistics& summary) { return summary.count == 0; });
    });
    return std::move(result_);
  }

  size_t round = 0;

 private:
  Comparison result_;
  std::vector<std::vector<std::vector<double>>> values_;
};

void add_wall_time(Samples& samples, size_t candidate, std::chrono::nanoseconds time) {
  samples.add(candidate, "wall-time", "msec", static_cast<double>(time.count()) / 1e6);
}

Comparison interleave(const std::vector<std::string>& names, const CompareOptions& options,
                      const std::function<void(size_t, Samples&)>& run) {
  if (names.size() < 2)
    fail(std::errc::invalid_argument, "there is nothing to compare; give two candidates or more");
  if (options.runs < 2)
    fail(std::errc::invalid_argument, "{} run shows no spread; make two or more", options.runs);
  Samples discarded{names}, samples{names};
  for (size_t round = 0; round < options.warm_up + options.runs; round++) {
    samples.round = round - options.warm_up;
    for (size_t turn = 0; turn < names.size(); turn++) {
      const size_t candidate = (round + turn) % names.size();
      if (options.before_run) options.before_run(candidate);
      run(candidate, round < options.warm_up ? discarded : samples);
      if (options.after_run) options.after_run(candidate);
    }
  }
  return samples.finish();
}

std::string events_of(const CompareOptions& options) {
  return options.events ? *options.events : default_counter_events();
}

}  // namespace

const Comparison::Quantity& Comparison::operator[](std::string_view name) const {
  std::vector<std::string> names;
  for (const Quantity& quantity : quantities) {
    if (equal_ignoring_case(quantity.name, name)) return quantity;
    names.push_back(quantity.name);
  }
  fail(std::errc::invalid_argument, "'{}' was not measured; choose from {}", printable(name),
       printable(join(names, ", ")));
}

Comparison compare_functions(const std::vector<NamedFunction>& functions,
                             const CompareOptions& options) {
  std::vector<std::string> names;
  for (const NamedFunction& function : functions) names.push_back(function.name);
  Counters counters{
      events_of(options),
      Target::this_thread(),
      {.metrics = options.metrics, .allow_missing = true, .resolvers = options.resolvers}};
  return interleave(names, options, [&](size_t candidate, Samples& samples) {
    std::chrono::nanoseconds elapsed{};
    const Counts counts = counters.measure([&] {
      const auto start = std::chrono::steady_clock::now();
      functions[candidate].function();
      elapsed = std::chrono::steady_clock::now() - start;
    });
    add_wall_time(samples, candidate, elapsed);
    samples.add(candidate, counters, counts, !options.metrics.empty());
  });
}

Comparison compare_commands(const std::vector<std::vector<std::string>>& commands,
                            const CompareOptions& options) {
  std::vector<std::string> names;
  for (const auto& words : commands) names.push_back(join(words, " "));
  const std::string text = events_of(options);
  const EventList events =
      trim(text).empty() ? EventList{} : parse_events(text, {.resolvers = options.resolvers});
  return interleave(names, options, [&](size_t candidate, Samples& samples) {
    Command command{commands[candidate], options.command};
    Counters counters{
        events, Target::command(command), {.metrics = options.metrics, .allow_missing = true}};
    const CommandResult result = command.wait();
    if (result.status != 0)
      fail(std::errc::operation_canceled,
           "'{}' ended with status {}, so its times mean nothing; run it alone to see why",
           printable(names[candidate]), result.status);
    add_wall_time(samples, candidate, result.elapsed);
    samples.add(candidate, "peak-memory", "KiB", static_cast<double>(result.peak_memory) / 1024);
    samples.add(candidate, counters, counters.read(), !options.metrics.empty());
  });
}

}  // namespace libprof::inline v1
