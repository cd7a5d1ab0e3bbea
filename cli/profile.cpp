#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>
#include <map>
#include <sstream>

#include <libprof/counters.hpp>
#include <libprof/report.hpp>
#include <libprof/text.hpp>

#include "cli/shared/profiler_flags.hpp"
#include "cli/shared/terminal.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-profile",
      .summary = "count and sample a program in one run, and show where its time goes",
      .usage = {"[FLAGS] -- COMMAND [ARGUMENTS]", "[FLAGS] -p PID [-- sleep SECONDS]"},
      .description =
          "Runs the command, with its threads and child processes, and prints on standard error "
          "its counts and the functions that took the most time. Self is the share of a function "
          "itself, and Children adds all that it calls. It uses the best events that this "
          "machine and this user can have, needs no frame pointers, and ends with the command's "
          "status. It also writes profile.html, a page with a flame graph, a timeline and the hot "
          "lines.\n\n"
          "With a target such as -p, it observes until the target or the command ends, or until "
          "Ctrl-C.",
      .examples = {
          {"libprof-profile -- python3 script.py", "see where the time goes"},
          {"libprof-profile --top 40 -- make -j8", "profile a whole build"},
          {"libprof-profile --wall -p 1234 -- sleep 10", "see what a server runs and waits for"},
          {"libprof-profile -o cpu.pb.gz -- ./app", "write a profile for pprof"},
          {"libprof-profile -e page-faults -c 1 -- ./app", "find what touches new pages"}}};
}

/// The innermost functions of the program on the way to each wait, the longest wait first.
std::vector<std::pair<std::string, uint64_t>> waiting_places(const Profile& profile) {
  constexpr size_t functions_shown = 6;
  const ProfileTable table = profile.table({.keys = {"sym"}});
  const auto rows = table.rows();
  const auto blocked = std::find_if(
      rows.begin(), rows.end(), [](const auto& row) { return row.keys[0].text == "[blocked]"; });
  if (blocked == rows.end()) return {};

  std::map<std::string, uint64_t> periods;
  std::vector<const CallNode*> path;
  const std::vector<CallNode> tree = table.call_tree(blocked - rows.begin());
  for (const CallNode& node : tree) {
    path.resize(node.depth);
    std::string place;
    size_t shown = 0;
    for (size_t at = node.self.period ? path.size() : 0; at-- > 0 && shown < functions_shown;)
      if (!path[at]->in_kernel && !path[at]->inlined)
        place += (shown++ ? " <- " : "") + printable(path[at]->function);
    if (shown) periods[place] += node.self.period;
    path.push_back(&node);
  }
  std::vector<std::pair<std::string, uint64_t>> places(periods.begin(), periods.end());
  std::stable_sort(places.begin(), places.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return places;
}

std::string waits_text(const Profile& profile) {
  constexpr size_t places_shown = 5;
  const auto places = waiting_places(profile);
  if (places.empty()) return "";
  const auto total = static_cast<double>(profile.events()[0].total.period);
  std::string text = "# Blocked in\n#\n";
  for (const auto& [place, period] : std::span{places}.first(std::min(places.size(), places_shown)))
    text += fmt::format("{:9.2f}%  {}\n", 100 * static_cast<double>(period) / total, place);
  return text + '\n';
}

std::string functions_text(const Profile& profile, size_t rows) {
  std::ostringstream out;
  write_report(out, profile,
               {.order_by_self = true,
                .call_graph = {.layout = CallGraphStyle::Layout::none},
                .group = false,
                .percent_limit = 0.005,
                .max_rows = rows,
                .color = wants_color(STDERR_FILENO)});
  // What was lost is among the warnings.
  std::string text = out.str();
  text.erase(0, text.find("# Samples"));
  if (!text.empty()) text.pop_back();
  return text;
}

/// So that a mistyped name does not cost a whole run.
void check_output(const std::string& path) {
  profile_format_of(path);
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (access(path.c_str(), W_OK) != 0 && (errno != ENOENT || access(folder.c_str(), W_OK) != 0))
    refuse_value(fmt::format("cannot write {}: {}", printable(path), std::strerror(errno)));
}

int profile(const Arguments& arguments) {
  ProfilerFlags flags;
  size_t rows = 20;
  Arguments outputs;
  bool wants_page = true;
  SaveOptions save;
  Options options{manual()};
  options.value("output,o", "FILE",
                "Write this in place of profile.html. Its suffix may also be .svg, .folded, .pb.gz "
                "or .json. May be repeated.",
                [&](const std::string& path) { check_output(outputs.emplace_back(path)); });
  options.flag("no-page", "Do not write profile.html.", wants_page, false);
  options.flag("no-source", "Quote no source code in the page.", save.quote_source, false);
  options.value("top", "N", "Show this many functions. The default is 20.", rows);
  options.value("counters", "EVENTS", "Count these events. The default is libprof-stat's.",
                flags.profiler.counted_events);
  flags.declare(options);
  const Arguments words = flags.parse(options, arguments);
  if (words.empty() && !flags.target.given())
    options.refuse("name a command, as in 'libprof-profile -- ls -l', or a process with -p");
  if (!flags.profiler.counted_events) flags.profiler.counted_events = default_counter_events();
  const bool named_outputs = !outputs.empty();
  if (!named_outputs && wants_page) outputs = {"profile.html"};
  flags.profiler.profile.detailed = flags.profiler.profile.inlined_calls = !outputs.empty();
  for (const std::string& path : outputs)
    if (profile_format_of(path) == ProfileFormat::html && !flags.profiler.wall_clock)
      flags.profiler.profile.keys = {"type"};

  Supervisor supervisor;
  ProfiledRun run{flags, words, supervisor, supervisor.command_options()};
  if (words.empty() && isatty(STDERR_FILENO)) warn("observing " + run.title() + " until Ctrl-C");
  while (!supervisor.wait().finished) continue;
  const auto [profile, status] = run.finish();

  const Counts counts = run.profiler().counts();
  std::cerr << to_string(counts, {.title = run.title()})
            << clipped(functions_text(profile, rows) +
                           (flags.profiler.wall_clock ? waits_text(profile) : ""),
                       STDERR_FILENO);
  for (const std::string& warning : profile.warnings()) warn(warning);
  if (std::none_of(profile.events().begin(), profile.events().end(),
                   [](const ProfileEvent& event) { return event.total.samples; }))
    warn("no sample was taken; observe for longer, raise -F, or add --wall to see waiting");

  save.title = run.subject();
  save.caption = to_string(counts);
  for (const std::string& path : outputs) {
    try {
      profile.save(path, save);
      warn("wrote " + printable(path));
    } catch (const Error& error) {
      // A folder that cannot be written is no reason to fail one who asked for no file.
      if (named_outputs) throw;
      warn(fmt::format("{}; name another file with -o", error.what()));
    }
  }
  return status;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) {
  return libprof::cli::run_tool(argc, argv, libprof::cli::profile);
}
