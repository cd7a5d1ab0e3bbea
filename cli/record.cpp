#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include <libprof/recorder.hpp>

#include "cli/shared/control.hpp"
#include "cli/shared/event_flags.hpp"
#include "cli/shared/sampling_flags.hpp"
#include "cli/shared/supervisor.hpp"
#include "cli/shared/target_flags.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

using Clock = Supervisor::Clock;
using std::chrono::milliseconds;

constexpr milliseconds progress_interval{500};

Manual manual() {
  return {
      .tool = "libprof-record",
      .summary = "sample a command, running processes or the whole machine into perf.data",
      .usage = {"[FLAG...] [--] COMMAND [ARGUMENT...]", "[FLAG...] -p PID",
                "[FLAG...] [-a]   (all CPUs, the default)"},
      .description =
          "Samples until the command or the processes end, or until it is interrupted. Without a "
          "target or a command it samples all CPUs. Without -e it samples cycles or, where there "
          "is no PMU, cpu-clock, and says which.\n\n"
          "libprof and perf both read the file, also after the recorder was killed or the disk "
          "filled up: it then lacks at most the last quarter of a second. Samples that were lost, "
          "and CPU time that has none, are reported at the end. The exit status is the command's.",
      .examples = {
          {"libprof-record -g -- ./app", "Sample a program and its children, with stacks."},
          {"libprof-record -F 999 -p 1234 -- sleep 10", "Sample a running process for 10 seconds."},
          {"libprof-record -e page-faults -c 1 -d ./app", "Record the address of each page fault."},
          {"libprof-record -a -g --overwrite --switch-output",
           "Keep the last moments in memory, and save them to a new file on each SIGUSR2."},
          {"libprof-record -o - ./app | libprof-script -i -", "Print the samples as they come."}}};
}

struct Settings {
  EventFlags events;
  RecorderOptions recorder;
  TargetFlags target;
  Control control;
  /// The times after the start at which sampling goes on, off, on and so on.
  std::deque<milliseconds> toggles;
  bool inherit = false;
  bool switch_on_signal = false;
  bool quiet = false;
  bool verbose = false;
  bool dry_run = false;
};

void set_delay(Settings& settings, const std::string& text) {
  settings.toggles.clear();
  settings.recorder.sampling.enabled = text == "0";
  if (text == "-1" || text == "0") return;
  const auto add = [&toggles = settings.toggles](std::string_view time) {
    toggles.emplace_back(to_integer(time, toggles.empty() ? 0 : toggles.back().count(), INT32_MAX));
  };
  if (text.find('-') == std::string::npos) return add(text);
  for (const std::string& range : to_list(text)) {
    const size_t dash = range.find('-');
    if (dash == 0 || dash == std::string::npos)
      refuse_value(fmt::format("'{}' is not a range of milliseconds such as 10-20", range));
    add(range.substr(0, dash));
    add(range.substr(dash + 1));
  }
}

void set_switch(Settings& settings, const std::string& when) {
  constexpr int seconds[] = {1, 60, 3600, 86400};
  settings.recorder.timestamp_filename = true;
  const size_t unit = std::string_view{"smhd"}.find(when.empty() ? '?' : when.back());
  if (when == "signal")
    settings.switch_on_signal = true;
  else if (when.find_first_of("0123456789") != 0 ||
           when.find_last_of("0123456789") + 2 != when.size())
    refuse_value("write 'signal', a size such as 100M, or a time such as 30s, 5m, 1h or 1d");
  else if (unit == std::string::npos)
    settings.recorder.switch_size = to_size(when);
  else
    settings.recorder.switch_interval = std::chrono::seconds{
        to_integer(when.substr(0, when.size() - 1), 1, 100'000) * seconds[unit]};
}

void add_output_flags(Options& options, Settings& settings) {
  RecorderOptions& recorder = settings.recorder;
  options.value("output,o", "FILE",
                "Write to FILE in place of perf.data, keeping an existing one as FILE.old. With "
                "'-', write to standard output, and send the command's to standard error.",
                recorder.output);
  options.add("compression-level,z", Option::Value::attached, "LEVEL",
              "Compress with zstd, at level 1 or up to 22.", [&recorder](const auto& text) {
                recorder.compression_level =
                    static_cast<int>(to_integer(text.value_or("1"), 0, 22));
              });
  options.flag("no-buildid-cache,N", "Do not copy the binaries that were hit into ~/.debug.",
               [&recorder] { recorder.cache_folder = ""; });
  options.flag("no-buildid,B", "Neither list nor copy the binaries that were hit.",
               recorder.build_ids, false);
  options.value("max-size", "SIZE", "End the recording, and the command, at a size such as 100M.",
                [&recorder](const std::string& text) { recorder.max_size = to_size(text); });
  options.flag("overwrite",
               "Keep only the newest samples that fit in the rings (-m), and write them on SIGUSR2 "
               "and at the end.",
               recorder.sampling.overwrite);
  options.add("switch-output", Option::Value::attached, "signal|SIZE|TIME",
              "Finish the file as FILE.TIMESTAMP and start another: on SIGUSR2, at a size such as "
              "100M, or after a time such as 30s, 5m, 1h or 1d.",
              [&settings](const auto& text) { set_switch(settings, text.value_or("signal")); });
  options.value("switch-max-files", "N", "Keep only the newest N of those files.",
                recorder.max_files);
  options.flag("timestamp-filename", "Finish the file as FILE.TIMESTAMP.",
               recorder.timestamp_filename);
}

void add_flags(Options& options, Settings& settings) {
  settings.events.declare(options,
                          "Sample these events, which libprof-list names, or temporary probes such "
                          "as uprobe:./app:parse.");
  settings.target.declare(options);
  options.flag("inherit", "With -t, include the threads and children that they start.",
               settings.inherit);
  add_sampling_flags(options, settings.recorder.sampling);
  add_sample_field_flags(options, settings.recorder.sampling);
  add_output_flags(options, settings);
  options.value("delay,D", "MS|FROM-TO,...",
                "Start sampling after MS milliseconds, or sample only in these ranges. With -1, "
                "wait for --control.",
                [&settings](const std::string& text) { set_delay(settings, text); });
  settings.control.declare(options, "enable [EVENT], disable [EVENT], snapshot, evlist, stop");
  options.flag("no-bpf-event", "Leave out the code of BPF programs, as is always the case.", [] {});
  options.flag("dry-run", "Check the flags, and record nothing.", settings.dry_run);
  options.flag("quiet,q", "Print nothing but errors.", settings.quiet);
  options.flag("verbose,v", "Print the attr of each event as it was opened.", settings.verbose);
}

void print_events(const Recorder& recorder, bool with_attrs) {
  for (const RecordedEvent& event : recorder.events())
    fmt::print(stderr, "{}{}\n", event.name, with_attrs ? ": " + to_string(event.attr) : "");
}

double megabytes(uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

/// The line that a terminal shows while recording goes on.
class Progress {
 public:
  explicit Progress(bool wanted) {
    if (wanted && isatty(STDERR_FILENO)) due_ = Clock::now() + progress_interval;
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

  Clock::time_point due() const { return due_; }

  void update(const Recorder& recorder) {
    if (Clock::now() < due_) return;
    due_ = Clock::now() + progress_interval;
    if (const pid_t foreground = tcgetpgrp(STDERR_FILENO);
        foreground > 0 && foreground != getpgrp())
      return;
    const RecorderSummary summary = recorder.summary();
    // The cursor goes back to the start, so that what the command prints replaces the line.
    fmt::print(stderr, "\r[ {} samples, {:.1f} MB, {} lost ]\033[K\r", summary.sampling.samples,
               megabytes(summary.bytes), summary.sampling.lost());
    shown_ = true;
  }

 private:
  Clock::time_point due_ = Clock::time_point::max();
  bool shown_ = false;
};

bool obey(std::string_view line, Recorder& recorder, bool& stop) {
  const std::string_view verb = line.substr(0, line.find(' '));
  const std::string_view argument =
      line.substr(std::min(line.size(), line.find_first_not_of(' ', verb.size())));
  try {
    if (verb == "enable")
      argument.empty() ? recorder.start() : recorder.start(argument);
    else if (verb == "disable")
      argument.empty() ? recorder.stop() : recorder.stop(argument);
    else if (line == "snapshot")
      recorder.flush();
    else if (line == "evlist" || line == "evlist -v")
      print_events(recorder, !argument.empty());
    else if (line == "stop")
      stop = true;
    else
      return false;
  } catch (const Error& error) {
    if (!recorder.ended()) warn(error.what());
  }
  return true;
}

void supervise(Recorder& recorder, Supervisor& supervisor, Settings& settings) {
  Progress progress{!settings.quiet};
  const Clock::time_point started = Clock::now();
  const auto next_toggle = [&] {
    return settings.toggles.empty() ? Clock::time_point::max() : started + settings.toggles.front();
  };
  for (bool stop = false, on = false; !stop && !recorder.ended();) {
    const Supervisor::Wake wake = supervisor.wait({recorder.fd(), settings.control.fd()},
                                                  std::min(next_toggle(), progress.due()));
    if (wake.signal == SIGUSR2)
      settings.switch_on_signal ? recorder.switch_output() : recorder.flush();
    if (wake.finished) return;
    settings.control.serve([&](std::string_view line) { return obey(line, recorder, stop); });
    for (; next_toggle() <= Clock::now(); settings.toggles.pop_front()) {
      on = !on;
      on ? recorder.start() : recorder.stop();
      stop |= !on && settings.toggles.size() == 1;
    }
    progress.update(recorder);
  }
}

void report(const Recorder& recorder, const RecorderSummary& summary) {
  for (const std::string& warning : summary.sampling.warnings) warn(warning);
  if (summary.reached_max_size) warn("the recording reached --max-size, and ends there");
  std::string events = recorder.events()[0].name;
  if (const size_t others = recorder.events().size() - 1)
    events += others == 1 ? " and " + recorder.events()[1].name
                          : fmt::format(" and {} other events", others);
  fmt::print(stderr,
             "[ libprof-record: Captured and wrote {:.3f} MB {} ({} samples) of {}, {} lost ]\n",
             megabytes(summary.bytes), summary.path, summary.sampling.samples, events,
             summary.sampling.lost());
}

EventList parse_event_flags(const Options& options, const Settings& settings) try {
  return settings.events.parse();
} catch (const Error& error) {
  options.refuse(std::string{"--event: "} + error.what());
}

int record(const Arguments& arguments) try {
  Settings settings;
  Options options{manual()};
  add_flags(options, settings);
  const Arguments words = options.parse(arguments);
  settings.target.check(options);
  if (settings.recorder.max_files && !settings.recorder.timestamp_filename)
    options.refuse("--switch-max-files needs --switch-output");
  settings.recorder.command_line = {"libprof", "record"};
  for (const std::string& argument : arguments) settings.recorder.command_line.push_back(argument);
  if (settings.recorder.timestamp_filename && !settings.quiet)
    settings.recorder.on_file = [](const std::string& path) {
      fmt::print(stderr, "[ libprof-record: Dump {} ]\n", path);
    };

  // A limit on file size is then an error like a full disk, and not the end of the process.
  Supervisor supervisor{SIGUSR2, SIGXFSZ};
  const EventList events = parse_event_flags(options, settings);
  if (settings.dry_run) return 0;
  CommandOptions command_options = supervisor.command_options();
  if (settings.recorder.output == "-") command_options.output = STDERR_FILENO;
  std::optional<Command> command;
  if (!words.empty()) command.emplace(words, command_options);
  Command* const child = command ? &*command : nullptr;
  Target target = settings.target.target(child);
  if (settings.inherit && !target.system_wide()) target = target.inheriting(Inherit::all);

  Recorder recorder{events, target, settings.recorder};
  if (settings.verbose) print_events(recorder, true);
  supervisor.watch(child, target);
  if (child) child->start();
  supervise(recorder, supervisor, settings);

  recorder.stop();
  const std::optional<CommandResult> result = child ? child->try_wait() : std::nullopt;
  const int status = supervisor.finish();
  const RecorderSummary summary = result ? recorder.finish(*result) : recorder.finish();
  if (!settings.quiet) report(recorder, summary);
  return status;
} catch (const Error& error) {
  if (error.code() != std::errc::broken_pipe) throw;
  return 128 + SIGPIPE;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::record); }
