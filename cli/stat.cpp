#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include <libprof/counters.hpp>
#include <libprof/metric.hpp>

#include "cli/shared/supervisor.hpp"
#include "cli/stat/settings.hpp"

namespace libprof::cli {
namespace {

using Clock = Supervisor::Clock;
using Parts = std::vector<CountsPart>;  // a single one without a label, unless the counts are split
using std::chrono::milliseconds;

bool needs_whole_cpus(const EventList& events) {
  const auto uncore = [](const Event& event) {
    return !event.tool() && event.encodings().front().pmu.is_uncore();
  };
  return std::any_of(events.begin(), events.end(), uncore) &&
         std::all_of(events.begin(), events.end(),
                     [&](const Event& event) { return event.tool() || uncore(event); });
}

/// The names stay, as in perf.
EventList in_user_space(const EventList& events) {
  EventList all;
  for (EventGroup group : events.groups()) {
    for (Event& event : group.events)
      if (!event.tool()) event = event.user_only().renamed(event.name());
    if (group.forced || group.events.size() > 1)
      all.append_group(group.events, group.weak, group.name);
    else
      all.append(group.events[0]);
  }
  return all;
}

/// With a first column that says so, where the intervals have their times.
std::string marked_as_summary(const std::string& csv, const std::string& separator) {
  std::string out;
  std::istringstream lines{csv};
  for (std::string line; std::getline(lines, line);) out += "summary" + separator + line + '\n';
  return out;
}

Parts mean_of(const std::vector<Parts>& runs) {
  Parts parts = runs.front();
  for (CountsPart& part : parts) {
    std::vector<Counts> counts;
    for (const Parts& run : runs)
      for (const CountsPart& other : run)
        if (other.label == part.label) counts.push_back(other.counts);
    part.counts = Counts::mean(counts);
  }
  return parts;
}

class Stat {
 public:
  explicit Stat(StatSettings& settings) : settings_(settings), output_(settings) {}

  int run() {
    const uint32_t repeat = settings_.repeat.value_or(1);
    std::vector<Parts> runs;
    int status = 0;
    for (uint32_t done = 0; (repeat == 0 || done < repeat) && !supervisor_.interrupted(); done++) {
      settings_.before_run(supervisor_.command_options());
      Parts parts = run_once(status);
      // A run that was cut short would spoil the mean.
      if (repeat == 0)
        print(parts);
      else if (runs.empty() || !supervisor_.interrupted())
        runs.push_back(std::move(parts));
      settings_.after_run(supervisor_.command_options());
    }
    if (!runs.empty() && (!settings_.interval_ms || settings_.summary)) print(mean_of(runs));
    return status;
  }

 private:
  void tell(const std::string& message) {
    if (!settings_.quiet && told_.insert(message).second) warn(message);
  }

  void make_plan(bool system_wide) {
    const PmuCatalog pmus = PmuCatalog::from_sysfs();
    MetricOptions options{.group = settings_.group_metrics, .system_wide = system_wide};
    options.events = settings_.events.parse(pmus, {.merge = settings_.merge});
    const std::string defaults = settings_.event_string().substr(settings_.events.text().size());
    if (!defaults.empty())
      options.events.append(
          parse_events(defaults.substr(defaults[0] == ','), pmus, {.merge = settings_.merge}));
    if (settings_.detail && pmus.cores().empty())
      tell("-d adds nothing: this machine has no hardware PMU");
    plan_ = settings_.metrics.empty() ? MetricPlan{.events = options.events}
                                      : plan_metrics(settings_.metrics, pmus, options);
    if (settings_.user_only) plan_->events = in_user_space(plan_->events);
    if (settings_.verbose)
      for (const Event& event : plan_->events)
        for (const Encoding& encoding : event.encodings())
          tell(fmt::format("{}: {}", event.name(), to_string(encoding.attr)));
  }

  Counters open(const Target& target) {
    Counters counters{
        *plan_, target, {.allow_missing = true, .start_on_exec = !settings_.delay_ms}};
    const Counts counts = counters.read();
    const auto timed = [](const Event& event) { return event.tool().has_value(); };
    if (counters.descriptors().empty() && !counts.empty() &&
        std::none_of(plan_->events.begin(), plan_->events.end(), timed) &&
        (counts[0].status() != CountStatus::not_counted || target.kind() != Target::Kind::command))
      throw Error{std::errc::not_supported, counts[0].reason()};
    for (const std::string& warning : counters.warnings()) tell(warning);
    breakdown_ = settings_.breakdown;
    if (target.kind() == Target::Kind::cgroups && !breakdown_) breakdown_ = Breakdown::cgroup;
    if (target.kind() == Target::Kind::cpus && !settings_.merge && !breakdown_)
      breakdown_ = Breakdown::cpu;
    if (breakdown_) counters.read_by(*breakdown_);  // refuses parts that the target lacks
    return counters;
  }

  Parts read(Counters& counters) const {
    return breakdown_ ? counters.read_by(*breakdown_) : Parts{{.counts = counters.read()}};
  }

  Parts run_once(int& status) {
    std::optional<Command> held;
    if (!settings_.command.empty()) held.emplace(settings_.command, supervisor_.command_options());
    Command* command = held ? &*held : nullptr;
    Target target = settings_.target.target(command);
    if (!plan_) make_plan(target.system_wide());
    if (!settings_.target.given() && needs_whole_cpus(plan_->events)) target = Target::all_cpus();
    Counters counters = open(target);
    output_.open();

    title_ = subject_of(target, settings_.command);
    supervisor_.watch(command, target);
    if (!settings_.delay_ms) counters.start();
    if (command) command->start();
    Parts parts = observe(counters);
    if (const auto result = command ? command->try_wait() : std::nullopt;
        result && result->signal && !supervisor_.interrupted())
      tell(fmt::format("'{}' was killed by signal {}", settings_.command[0], result->signal));
    if (const int last = supervisor_.finish()) status = last;
    supervisor_.watch(nullptr, Target::all_cpus());
    return parts;
  }

  Parts observe(Counters& counters) {
    const Clock::time_point start = Clock::now(), never = Clock::time_point::max();
    const auto after = [&](int64_t ms) { return ms > 0 ? start + milliseconds{ms} : never; };
    const int64_t delay = std::max(settings_.delay_ms, 0);
    const Clock::time_point end =
        settings_.timeout_ms ? after(delay + settings_.timeout_ms) : never;
    Clock::time_point enable = after(delay);
    Clock::time_point tick = settings_.interval_ms ? after(delay + settings_.interval_ms) : never;
    Parts latest;
    bool done = false;
    for (uint32_t intervals = 0; !done;) {
      const Clock::time_point next = std::min({end, enable, tick});
      done = supervisor_
                 .wait({settings_.control.fd()}, next == never ? std::nullopt : std::optional{next})
                 .finished;
      settings_.control.serve([&](std::string_view order) {
        if (order == "enable") counters.start();
        if (order == "disable") counters.stop();
        done |= order == "stop";
        return order == "enable" || order == "disable" || order == "stop";
      });
      const Clock::time_point now = Clock::now();
      done |= now >= end;
      if (now >= enable && !done) {
        counters.start();
        enable = never;
      }
      if (done) counters.stop();
      if (!done && now < tick) continue;
      const Parts earlier = std::exchange(latest, read(counters));
      if (!settings_.interval_ms) continue;
      print_interval(earlier, latest, now - start);
      while (tick <= now) tick += milliseconds{settings_.interval_ms};
      done |= ++intervals == settings_.interval_count;
    }
    return latest;
  }

  void print_interval(const Parts& earlier, Parts parts, std::chrono::nanoseconds time) {
    if (settings_.clears) output_.write("\x1b[H\x1b[2J");
    if ((earlier.empty() || settings_.clears) &&
        settings_.style.format == CountsStyle::Format::table)
      output_.write(
          fmt::format("#{:>15} {:<{}}{:>18} unit events\n", "time", "", label_width(), "counts"));
    for (size_t i = 0; i < earlier.size(); i++)
      parts[i].counts = parts[i].counts.since(earlier[i].counts);
    print(parts, time);
  }

  size_t label_width() const {
    if (!breakdown_ || breakdown_ == Breakdown::cgroup) return 0;
    return breakdown_ == Breakdown::thread ? 25 : breakdown_ == Breakdown::cpu ? 11 : 15;
  }

  void print(const Parts& parts, std::optional<std::chrono::nanoseconds> time = {}) {
    CountsStyle style = settings_.style;
    style.title = "'" + title_ + "'";
    style.time = time;
    style.reasons = false;
    const std::string text =
        breakdown_ ? to_string(parts, style) : to_string(parts[0].counts, style);
    const bool marked = settings_.summary && settings_.summary_column && !time &&
                        style.format == CountsStyle::Format::csv;
    output_.write(marked ? marked_as_summary(text, style.separator) : text);
    for (const CountsPart& part : parts)
      for (const Count& count : part.counts) {
        if (!count.has_value() && !(time && settings_.delay_ms < 0)) tell(count.reason());
        if (settings_.verbose && count.has_value())
          tell(fmt::format("{}{}{}: {} in {} of {} ns", part.label, part.label.empty() ? "" : " ",
                           count.label(), count.raw(), count.time_running().count(),
                           count.time_enabled().count()));
      }
  }

  Supervisor supervisor_;
  StatSettings& settings_;
  StatOutput output_;
  std::optional<MetricPlan> plan_;
  std::optional<Breakdown> breakdown_;
  std::string title_;
  std::set<std::string> told_;
};

int body(const Arguments& arguments) {
  StatSettings settings{arguments};
  return settings.compare ? run_comparison(settings) : Stat{settings}.run();
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::body); }
