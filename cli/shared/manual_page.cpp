#include <fmt/core.h>

#include <algorithm>

#include <libprof/version.hpp>

#include "cli/shared/help.hpp"

namespace libprof::cli {
namespace {

struct Variable {
  Setting setting;
  std::string_view name;
  std::string_view meaning;
};

constexpr Variable variables[] = {
    {Setting::event_tables, "LIBPROF_EVENT_PATH",
     "Folders with vendors' tables of events and metrics, separated by colons. They come before "
     "libprof/events under $XDG_DATA_HOME (~/.local/share) and /usr/share."},
    {Setting::event_tables, "LIBPROF_CPUID, PERF_CPUID",
     "The CPU whose tables are used in place of this machine's, such as GenuineIntel-6-8F."},
    {Setting::build_id_cache, "PERF_BUILDID_DIR",
     "The build-id cache, which perf shares. The default is ~/.debug."},
    {Setting::debug_servers, "DEBUGINFOD_URLS",
     "Servers to ask for the debug files that this machine lacks. Without it nothing touches the "
     "network."},
    {Setting::pager, "PERF_PAGER, PAGER",
     "The pager on a terminal, or none if it is empty. The default is less, with LESS=FRSX unless "
     "that is set."},
    {Setting::color, "NO_COLOR", "Unless it is empty, a terminal gets no colours."}};

/// roff would turn some of ASCII into typographic characters, which cannot be pasted into a shell.
std::string roff(std::string_view text) {
  constexpr std::string_view special = "\\-'`~^";
  constexpr std::string_view escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
  std::string out;
  for (const char c : text) {
    if (c == '.' && (out.empty() || out.back() == '\n')) out += "\\&";
    if (const size_t index = special.find(c); index != special.npos)
      out += escapes[index];
    else
      out += c;
  }
  return out;
}

std::string paragraphs(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::string_view paragraph = text.substr(0, text.find("\n\n"));
    text.remove_prefix(std::min(text.size(), paragraph.size() + 2));
    if (!out.empty()) out += ".PP\n";
    out +=
        paragraph.starts_with(' ') ? ".nf\n" + roff(paragraph) + "\n.fi\n" : roff(paragraph) + '\n';
  }
  return out;
}

std::string tagged(std::string_view tag, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(tag), roff(text));
}

}  // namespace

std::string manual_page(const Manual& manual, const std::vector<Option>& options) {
  const std::string tool = roff(manual.tool);
  std::string out = fmt::format(".TH {} 1 \"\" \"libprof {}\"\n.nh\n.ad l\n", tool, version());
  out += fmt::format(".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n", tool, roff(manual.summary));
  for (const std::string& usage : manual.usage)
    out += fmt::format("{}.B {}\n{}\n", &usage == manual.usage.data() ? "" : ".br\n", tool,
                       roff(usage));
  out += ".SH DESCRIPTION\n" + paragraphs(manual.description);
  if (!manual.commands.empty()) out += ".SH COMMANDS\n";
  for (const auto& [name, effect] : manual.commands) out += tagged(name, effect);
  out += ".SH OPTIONS\n";
  for (const Option& option : options)
    if (!option.help.empty()) out += tagged(synopsis(option), option.help);

  out +=
      ".SH EXIT STATUS\n" +
      paragraphs("0 on success, 1 after an error, and 129 for a mistake in the command line.\n\n" +
                 manual.status);
  if (!manual.environment.empty()) out += ".SH ENVIRONMENT\n";
  for (const auto& [setting, name, meaning] : variables)
    if (std::count(manual.environment.begin(), manual.environment.end(), setting))
      out += tagged(name, meaning);
  out += ".SH EXAMPLES\n";
  for (const auto& [command, effect] : manual.examples) out += tagged(command, effect);

  out += ".SH SEE ALSO\n";
  if (manual.tool != "libprof") out += ".BR libprof (1),\n";
  for (const std::string& page : manual.see_also) out += fmt::format(".BR {} (1),\n", roff(page));
  return out + ".BR perf_event_open (2)\n";
}

}  // namespace libprof::cli
