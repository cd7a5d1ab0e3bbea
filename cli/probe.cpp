#include <fmt/core.h>

#include <libprof/probe.hpp>
#include <libprof/text.hpp>

#include "cli/shared/options.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-probe",
      .summary = "make an event of a function, a source line or a marker",
      .usage = {"[-x FILE] [FLAG...] PROBE", "-d [GROUP:]EVENT", "-l [[GROUP:]EVENT]",
                "[-x FILE] -F [GLOB] | -L RANGE | -V POINT"},
      .description =
          "Adds, lists and removes probes, in a file or without -x in the kernel. They stay until "
          "they are removed, and perf sees the same ones. For a probe that removes itself, give "
          "any tool an event such as 'uprobe:./app:parse' instead. Only -D, -F, -L, -V and -n "
          "work without root.\n\n"
          "PROBE is '[[GROUP:]EVENT=]POINT [ARGUMENT...]'. POINT is FUNCTION[@FILE], then perhaps "
          ":LINE (counted from its first), +OFFSET, %return or ;PATTERN; or FILE:LINE; or "
          "%[PROVIDER:]MARKER. ARGUMENT is '[NAME=]VALUE[:TYPE]', where VALUE is a variable, as in "
          "item->tags[0], or $retval, $params, $vars, $argN or a %register, and TYPE is string, or "
          "s, u or x with or without 8, 16, 32 or 64.",
      .examples = {
          {"libprof-probe -x ./app 'parse size text:string'",
           "Add probe_app:parse, with two fields."},
          {"libprof-probe -x ./app 'parse%return $retval'", "Add probe_app:parse__return."},
          {"libprof-probe -x ./app -L parse", "Show which of its lines can be probed."},
          {"libprof-probe -x ./app -V app.c:12", "Show which variables can be read there."},
          {"libprof-probe 'vfs_read count'", "Probe a function of the kernel."},
          {"libprof-probe -d 'probe_app:*'", "Remove the probes in app."}}};
}

struct ProbeSettings {
  std::string file;
  std::string module;
  std::optional<int> namespace_of;
  ProbeOptions probes;
  Arguments to_add;
  Arguments to_remove;
  Arguments to_define;
  Arguments variables;
  std::optional<std::string> list;
  std::optional<std::string> functions;
  std::optional<std::string> lines;
  bool dry_run = false;
  bool force = false;
  bool quiet = false;
  bool verbose = false;

  explicit ProbeSettings(const Arguments& arguments) {
    Options options{manual()};
    declare_actions(options);
    declare_choices(options);
    Arguments operands = options.parse_anywhere(arguments);
    if (file.empty() && module.empty() && !operands.empty() && operands[0].starts_with('/')) {
      file = operands[0];
      operands.erase(operands.begin());
    }
    std::string definition;
    // As in perf, the words after the flags are one probe, whose arguments need no quotes.
    for (const std::string& word : operands) definition += (definition.empty() ? "" : " ") + word;
    if (!definition.empty()) to_add.push_back(definition);

    const int actions = (!to_add.empty() || !to_remove.empty()) + !to_define.empty() +
                        !variables.empty() + !!list + !!functions + !!lines;
    if (actions == 0)
      options.refuse("name a probe to add, or give one of -d, -l, -D, -F, -L and -V");
    if (actions > 1)
      options.refuse("-l, -D, -F, -L and -V each go alone, and without a probe to add");
    if (!file.empty() && !module.empty())
      options.refuse("-x and -m both say where to probe; give one");
    if (namespace_of && !file.starts_with('/'))
      options.refuse("--target-ns needs -x with an absolute path");
    if (!namespace_of) return;
    probes.symbols.symfs = fmt::format("/proc/{}/root", *namespace_of);
    file.insert(0, probes.symbols.symfs);
  }

  ProbeFinder finder() const {
    return file.empty() ? ProbeFinder::of_kernel(module, probes)
                        : ProbeFinder::of_file(file, probes);
  }

 private:
  void declare_actions(Options& options) {
    const auto adding_to = [](Arguments& list) {
      return [&list](const std::string& text) { list.push_back(text); };
    };
    options.value("add,a", "PROBE", "Add a probe. May be repeated.", adding_to(to_add));
    options.value("del,d", "[GROUP:]EVENT", "Remove the probes that match this glob.", to_remove);
    options.add("list,l", Option::Value::next_if_any, "[GROUP:]EVENT",
                "List the probes, or those that match this glob.",
                [this](const auto& text) { list = text.value_or("*"); });
    options.value("definition,D", "PROBE", "Print a probe's lines for tracefs, and add nothing.",
                  adding_to(to_define));
    options.add("funcs,F", Option::Value::next_if_any, "GLOB",
                "List the functions and markers; by default those that do not start with '_'.",
                [this](const auto& text) { functions = text.value_or("[!_]*"); });
    options.value("line,L", "RANGE",
                  "Show the lines of FUNCTION[:FIRST[+COUNT|-LAST]], or of a file, with a number "
                  "before those that can be probed.",
                  lines);
    options.value("vars,V", "POINT", "Show the variables that can be read there.",
                  adding_to(variables));
  }

  void declare_choices(Options& options) {
    options.value("exec,x", "FILE", "Probe this executable or shared library.", file);
    options.value("module,m", "NAME", "Probe this loaded module of the kernel.", module);
    options.value("vmlinux,k", "FILE", "Take the kernel's debug information from this image.",
                  probes.symbols.vmlinux);
    options.value("target-ns", "PID", "Look for the file of -x as this process sees it.",
                  namespace_of);
    options.flag("dry-run,n", "Say what would be added or removed, and change nothing.", dry_run);
    options.flag("force,f", "If the event's name is taken, add a number to it.", force);
    options.flag("no-inlines", "Leave out a function's inlined copies.", probes.inlined_copies,
                 false);
    options.value("max-probes", "N", "Let one probe have up to N places (128).", probes.max_places);
    options.flag("demangle", "With -F, demangle names, as by default.", probes.symbols.demangle);
    options.flag("no-demangle", "With -F, show names as the linker has them.",
                 probes.symbols.demangle, false);
    options.flag("quiet,q", "Print nothing but errors when adding and removing.", quiet);
    options.flag("verbose,v", "Also print the lines that are written to tracefs.", verbose);
  }
};

void print_probe(const Probe& probe, const std::string& point) {
  std::string details = point;
  if (!probe.binary.empty()) details += " in " + probe.binary;
  if (!probe.arguments.empty()) details += " with";
  for (const std::string& argument : probe.arguments) details += " " + argument;
  fmt::print("  {:20} (on {})\n", probe.event_name(), printable(details));
}

void list_probes(const std::string& pattern) {
  for (const Probe& probe : ProbeRegistry{}.list(pattern))
    for (const Probe::Place& place : probe.places) print_probe(probe, place.description);
}

void remove_probes(const ProbeSettings& settings) {
  const ProbeRegistry table;
  std::exception_ptr failure;
  for (const std::string& pattern : settings.to_remove) {
    const std::vector<Probe> probes = table.list(pattern);
    if (probes.empty() && !settings.quiet)
      warn(fmt::format("no probe matches '{}'; -l lists them", printable(pattern)));
    for (const Probe& probe : probes) try {
        if (!settings.dry_run) table.remove(probe);
        if (!settings.quiet)
          fmt::print("{} event: {}\n", settings.dry_run ? "Would remove" : "Removed",
                     probe.event_name());
      } catch (const Error&) {
        failure = std::current_exception();
      }
  }
  if (failure) std::rethrow_exception(failure);
}

std::vector<Probe> find_all(const ProbeSettings& settings, const Arguments& descriptions) {
  const ProbeFinder finder = settings.finder();
  std::vector<Probe> probes;
  for (const std::string& description : descriptions)
    for (Probe& probe : finder.find(description)) {
      if (!settings.quiet)
        for (const std::string& warning : probe.warnings) warn(warning);
      probes.push_back(std::move(probe));
    }
  return probes;
}

/// All of them or none.
void add_all(std::vector<Probe>& probes, bool force) {
  const ProbeRegistry table;
  for (size_t index = 0, repeat = 0; index < probes.size();) {
    Probe probe = probes[index];
    if (repeat) probe.name = fmt::format("{:.57}_{}", probe.name, repeat);
    try {
      table.add(probe);
      probes[index++] = std::move(probe);
      repeat = 0;
    } catch (const Error& error) {
      const bool is_taken = error.code() == std::errc::file_exists;
      if (is_taken && force && ++repeat) continue;
      while (index > 0) table.remove(probes[--index]);
      if (!is_taken) throw;
      throw Error{error.code(),
                  fmt::format("the event {} exists already; remove it with -d, name the new one as "
                              "in 'NAME=POINT', or give -f",
                              probe.event_name())};
    }
  }
}

void print_definitions(const Probe& probe) {
  for (const std::string& line : probe.definitions()) fmt::print("{}\n", printable(line));
}

void add_probes(const ProbeSettings& settings) {
  std::vector<Probe> probes = find_all(settings, settings.to_add);
  if (!settings.dry_run) add_all(probes, settings.force);
  if (settings.quiet) return;
  fmt::print("{} new event{}:\n", settings.dry_run ? "Would add" : "Added",
             probes.size() > 1 ? "s" : "");
  for (const Probe& probe : probes) {
    const size_t places = probe.places.size();
    print_probe(probe, probe.point + (places > 1 ? fmt::format(", at {} places", places) : ""));
    if (settings.verbose) print_definitions(probe);
  }
}

void print_lines(const ProbeLines& listing) {
  fmt::print("<{}{}{}:{}>\n", printable(listing.function), listing.function.empty() ? "" : "@",
             printable(listing.file), listing.lines[0].number);
  for (const ProbeLines::Line& line : listing.lines) {
    std::string text;
    for (const char c : line.text)
      text += c == '\t' ? std::string(8 - text.size() % 8, ' ') : std::string{c};
    fmt::print("{:>7}  {}\n", line.has_code ? std::to_string(line.number) : "", printable(text));
  }
}

void print_variables(const ProbeFinder& finder, const std::string& point) {
  const std::vector<ProbeVariables> lists = finder.variables(point);
  fmt::print("Available variables at {}\n", printable(point));
  for (const auto& [place, variables] : lists) {
    fmt::print("\t@<{}>\n", printable(place));
    if (variables.empty()) fmt::print("\t\t(No matched variables)\n");
    for (const auto& [name, type] : variables)
      fmt::print("\t\t{}\t{}\n", printable(type), printable(name));
  }
}

int probe(const Arguments& arguments) {
  const ProbeSettings settings{arguments};
  if (settings.list) list_probes(*settings.list);
  if (settings.lines) print_lines(settings.finder().lines(*settings.lines));
  if (settings.functions)
    for (const std::string& name : settings.finder().functions(*settings.functions))
      fmt::print("{}\n", printable(name));
  for (const std::string& point : settings.variables) print_variables(settings.finder(), point);
  if (!settings.to_define.empty())
    for (const Probe& each : find_all(settings, settings.to_define)) print_definitions(each);
  if (!settings.to_remove.empty()) remove_probes(settings);
  if (!settings.to_add.empty()) add_probes(settings);
  return 0;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::probe); }
