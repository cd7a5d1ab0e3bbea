// Like perf mem, it takes a few flags of its own, and hands the rest to record or report.

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include <libprof/memory_events.hpp>

#include "cli/shared/options.hpp"
#include "cli/shared/siblings.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-mem",
      .summary = "sample memory accesses, and show where they were served and what they touched",
      .usage = {"[FLAG...] record [FLAG...] [--] COMMAND [ARGUMENT...]",
                "[FLAG...] report [FLAG...]"},
      .description =
          "record samples loads and stores with Intel's precise events or AMD's IBS. On a machine "
          "with neither, such as most virtual ones, it says so and samples a timer, which is "
          "enough for libprof-annotate --data-type. It takes libprof-record's flags too; write "
          "--pid and --tid in full.\n\n"
          "report shows each access's latency, level, snoop, TLB outcome and data symbol, weighted "
          "by latency; for a timer's samples, their types and fields. It takes libprof-report's "
          "flags too; write --field-separator in full.",
      .examples = {{"libprof-mem record -- ./app && libprof-annotate --data-type",
                    "Show which fields cost the time."},
                   {"libprof-mem record -t load --ldlat 100 --pid 1234 -- sleep 5",
                    "Sample a process's slow loads."},
                   {"libprof-mem report --sort mem,typeoff",
                    "Show which fields miss which cache."}},
      .status =
          "Once its own flags are read, it is the status of libprof-record or libprof-report.",
      .environment = {Setting::event_tables, Setting::build_id_cache, Setting::debug_servers,
                      Setting::pager, Setting::color},
      .see_also = {"libprof-annotate", "libprof-record", "libprof-report", "perf-mem"}};
}

bool is_program(const std::string& word) {
  const auto runs = [](const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
           access(path.c_str(), X_OK) == 0;
  };
  if (word.find('/') != word.npos) return runs(word);
  const char* path = std::getenv("PATH");
  std::istringstream folders{path ? path : ""};
  for (std::string folder; std::getline(folders, folder, ':');)
    if (runs(folder + "/" + word)) return true;
  return false;
}

struct MemFlags {
  MemoryEventOptions sampling;
  std::string events;
  /// For the tool that does the work.
  Arguments passed;

  void set_type(const std::string& list) {
    sampling.loads = sampling.stores = false;
    for (const std::string& item : to_filled_list(list))
      (to_choice(item, "load|store") == "load" ? sampling.loads : sampling.stores) = true;
  }

  void declare(Options& options) {
    const auto pass = [this](const char* flag) {
      return [this, flag] { passed.emplace_back(flag); };
    };
    options.value("type,t", "load|store",
                  "With record, sample only these. The default is load,store.",
                  [this](const std::string& list) { set_type(list); });
    options.value(
        "ldlat", "CYCLES",
        "With record, sample only the loads that take this long. The default is 30 on Intel.",
        sampling.min_latency);
    options.value("event,e", "EVENT,...",
                  "With record, sample these in place of the machine's own, which 'list' prints.",
                  [this](const std::string& list) { append_list(events, list); });
    options.flag("all-user,U", "With record, sample only user space.", pass("--all-user"));
    options.flag("all-kernel,K", "With record, sample only the kernel.", pass("--all-kernel"));
    options.value(
        "cpu,C", "CPU,...", "Record, or show, only these CPUs, such as 0-3,8.",
        [this](const std::string& list) { passed.insert(passed.end(), {"--cpu", list}); });
    options.flag("phys-data,p", "Record, or show, physical addresses.", pass("--phys-data"));
    options.flag("data-page-size", "Record, or show, the sizes of the data's pages.",
                 pass("--data-page-size"));
    options.flag("type-profile,T", "With report, show types in place of symbols.",
                 pass("--type-profile"));
    options.flag("force,f", "With report, read a recording that belongs to another user.",
                 pass("--force"));
  }
};

/// Moves this tool's flags out of a subcommand's words.
Arguments take_own_flags(Arguments& words, bool records) {
  const Arguments with_value =
      records ? Arguments{"-t", "--type", "--ldlat", "-e", "--event"} : Arguments{"-t", "--type"};
  Arguments alone = {"-p", "--phys-data", "--data-page-size", "-h", "--help"};
  for (const char* flag : records ? std::array{"-U", "-K"} : std::array{"-T", "--type-profile"})
    alone.emplace_back(flag);
  Arguments own;
  bool may_be_value = false;
  for (auto word = words.begin(); word != words.end() && *word != "--";) {
    const bool is_flag = word->starts_with('-');
    if (!is_flag && records && (!may_be_value || is_program(*word))) break;
    const std::string name = word->substr(0, word->starts_with("--") ? word->find('=') : 2);
    const bool takes_value = std::count(with_value.begin(), with_value.end(), name);
    if (!takes_value && !std::count(alone.begin(), alone.end(), *word)) {
      may_be_value = is_flag && word->find('=') == word->npos;
      ++word;
      continue;
    }
    const auto end = word + (takes_value && name == *word && word + 1 != words.end() ? 2 : 1);
    own.insert(own.end(), word, end);
    word = words.erase(word, end);
    may_be_value = false;
  }
  return own;
}

void add_record_flags(MemFlags& flags, bool quiet) {
  const std::optional<std::string> own = memory_events(PmuCatalog::from_sysfs(), flags.sampling);
  if (flags.events == "list") {
    fmt::print("{}\n", own.value_or("cpu-clock"));
    throw Finished{};
  }
  const bool one_type = !flags.sampling.loads || !flags.sampling.stores;
  const bool filters = one_type || flags.sampling.min_latency;
  if (own || !flags.events.empty()) {
    if (filters && !flags.events.empty())
      warn("-e names the events, so --type and --ldlat do not apply");
    else if (one_type && own->starts_with("ibs_op") && !quiet)
      warn("IBS samples all instructions, whatever --type says");
    flags.passed.insert(flags.passed.end(),
                        {"-d", "-W", "-e", flags.events.empty() ? *own : flags.events});
    return;
  }
  if (!quiet)
    warn(fmt::format(
        "this machine cannot sample memory accesses, so a timer samples all instructions{}; "
        "libprof-annotate --data-type estimates their fields",
        filters ? ", whatever --type and --ldlat say" : ""));
  flags.passed.insert(flags.passed.end(), {"-e", "cpu-clock"});
}

void add_report_flags(MemFlags& flags) {
  if (!flags.sampling.loads || !flags.sampling.stores || flags.sampling.min_latency ||
      !flags.events.empty())
    warn("--type, --ldlat and --event apply only to record; the report has every event");
  flags.passed.insert(flags.passed.end(), {"--mem-mode", "-n"});
}

int mem(const Arguments& arguments) {
  MemFlags flags;
  Options options{manual()};
  flags.declare(options);
  Arguments words = options.parse(arguments);
  if (words.empty()) options.refuse("write record or report");
  const std::string tool = words[0];
  if (tool != "record" && tool != "report")
    options.refuse("'" + tool + "' is neither record nor report");
  words.erase(words.begin());
  options.parse_flags_only(take_own_flags(words, tool == "record"));
  if (tool == "record")
    options.refuse_any_of({"type-profile", "force"}, "is for report");
  else
    options.refuse_any_of({"all-user", "all-kernel"}, "is for record");

  const auto flags_end = std::find(words.begin(), words.end(), "--");
  if (tool == "record")
    add_record_flags(flags, std::any_of(words.begin(), flags_end, [](const std::string& word) {
                       return word == "-q" || word == "--quiet";
                     }));
  else
    add_report_flags(flags);
  words.insert(words.begin(), flags.passed.begin(), flags.passed.end());
  become_tool(tool, words);
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::mem); }
