#include <regex.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

using Files = std::vector<TableFile>;

bool has_mode(const std::string& path, mode_t mode) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == mode;
}

bool is_file(const std::string& path) { return has_mode(path, S_IFREG); }

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value ? value : "";
}

// An id also stands for itself without the stepping, or without arm64's variant and revision.
std::vector<std::string> spellings_of(const std::string& cpu_id) {
  if (const auto midr = parse_integer<uint64_t>(cpu_id); midr && cpu_id.starts_with("0x"))
    return {cpu_id, str_format("{:#018x}", *midr & ~midr_revision_bits)};
  if (std::count(cpu_id.begin(), cpu_id.end(), '-') == 3)
    return {cpu_id, cpu_id.substr(0, cpu_id.rfind('-'))};
  return {cpu_id};
}

// Columns: id, version, file, kind of contents, core type, native model, core role.
void add_intel_row(Files& files, const std::string& folder, std::span<const std::string_view> row) {
  const std::string_view kind = row[3];
  TableFile file{.path = folder + std::string{row[2]},
                 .core_events = kind == "core" || kind == "hybridcore" || kind == "offcore",
                 .other_events = kind.starts_with("uncore"),
                 .metrics = kind == "metrics"};
  if (row.size() > 6)
    file.core_pmu = row[6] == "LowPower_Atom" ? "cpu_lowpower" : "cpu_" + to_lower(row[6]);
  // The offcore matrix lists the bits of a register, not events.
  if (file.path.find("matrix") != std::string::npos) return;
  if ((file.core_events || file.other_events || file.metrics) && is_file(file.path))
    files.push_back(std::move(file));
}

void add_linux_folder(Files& files, const std::string& folder, const std::string& architecture,
                      bool system_wide) {
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(".json") || name == "metricgroups.json" || name == "counter.json") continue;
    const bool only_metrics = name.ends_with("metrics.json");
    files.push_back({.path = folder + "/" + name,
                     .core_events = !only_metrics && !system_wide && !name.starts_with("uncore"),
                     .other_events = !only_metrics,
                     .metrics = !system_wide,
                     .standard_folder = architecture});
  }
}

// VENDOR/CHIP/sys holds the events of PMUs that are chosen by their identifier, not by the CPU.
void add_system_folders(Files& files, const std::string& architecture) {
  for (const std::string& vendor : list_folder(architecture))
    for (const std::string& chip : list_folder(architecture + "/" + vendor))
      add_linux_folder(files, str_format("{}/{}/{}/sys", architecture, vendor, chip), architecture,
                       true);
}

void add_mapped(Files& files, const std::string& folder, std::span<const std::string> ids) {
  const std::string map = folder + "/mapfile.csv";
  std::string text = read_file(map).value_or("");
  std::erase(text, '"');  // no field has a comma or a quote of its own
  std::replace(text.begin(), text.end(), '\r', '\n');
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> row = split(line, ',');
    if (row.empty() || line.starts_with('#')) continue;
    if (line.find("Family-model") != line.npos) {
      if (row.size() > 3 && row[0].ends_with("Family-model") && row[2] == "Filename") continue;
      fail_malformed(map, "its columns do not start with Family-model,Version,Filename,EventType");
    }
    if (row.size() < 4)
      fail_malformed(map, str_format("the line '{}' lacks one of id, version, file and kind",
                                     printable(line.substr(0, 80))));
    const auto matches = [&](const std::string& id) {
      return id_matches(std::string{row[0]}, id, map);
    };
    if (std::none_of(ids.begin(), ids.end(), matches)) continue;
    if (row[2].ends_with(".json")) {
      add_intel_row(files, row[2].starts_with('/') ? folder : folder + "/", row);
    } else {
      add_linux_folder(files, folder + "/" + std::string{row[2]}, folder, false);
      if (ids[0].starts_with("0x")) add_system_folders(files, folder);
      return;
    }
  }
}

void add_folder(Files& files, const std::string& folder, std::span<const std::string> ids) {
  for (const std::string& id : ids)
    if (std::string path = folder + "/" + id + ".json"; is_file(path))
      files.push_back({std::move(path)});
  add_mapped(files, folder, ids);
  add_mapped(files, folder + (ids[0].starts_with("0x") ? "/arch/arm64" : "/arch/x86"), ids);
  const auto midr = parse_integer<uint64_t>(ids[0]);
  for (TableFile& file : midr ? find_arm_tables(folder, *midr) : find_amd_tables(folder, ids[0]))
    if (std::none_of(files.begin(), files.end(),
                     [&](const TableFile& known) { return known.path == file.path; }))
      files.push_back(std::move(file));
}

}  // namespace

bool id_matches(const std::string& pattern, const std::string& id, std::string_view file) {
  if (pattern.find_first_of("[(*.+?|{\\") == std::string::npos)
    return equal_ignoring_case(pattern, id);
  // Counted repeats and back-references let a short pattern take any time and memory.
  const bool is_tame = pattern.size() <= 256 && pattern.find_first_of("{\\") == std::string::npos &&
                       std::count(pattern.begin(), pattern.end(), '+') <= 8;
  regex_t compiled;
  if (!is_tame || regcomp(&compiled, ("^(" + pattern + ")$").c_str(),
                          REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
    fail_malformed(file, str_format("'{}' is not a plain regular expression of up to 256 bytes",
                                    printable(pattern.substr(0, 80))));
  const bool matches = regexec(&compiled, id.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matches;
}

std::vector<std::string> default_table_path() {
  std::vector<std::string> path;
  const std::string listed = environment("LIBPROF_EVENT_PATH");
  for (const std::string_view place : split(listed, ':')) path.emplace_back(place);
  std::string own = environment("XDG_DATA_HOME");
  if (const std::string home = environment("HOME"); own.empty() && !home.empty())
    own = home + "/.local/share";
  for (const std::string& data :
       {own, std::string{LIBPROF_DATA_FOLDER}, std::string{"/usr/share"}}) {
    const std::string folder = data + "/libprof/events";
    if (!data.empty() && std::find(path.begin(), path.end(), folder) == path.end())
      path.push_back(folder);
  }
  return path;
}

std::vector<TableFile> find_tables(const std::vector<std::string>& path,
                                   const std::string& cpu_id) {
  const std::vector<std::string> ids = spellings_of(cpu_id);
  Files files;
  for (const std::string& place : path) {
    if (is_file(place)) files.push_back({place});
    if (cpu_id.empty()) continue;
    add_folder(files, place, ids);
    for (const std::string& name : list_folder(place))
      if (has_mode(place + "/" + name, S_IFDIR)) add_folder(files, place + "/" + name, ids);
  }
  return files;
}

}  // namespace libprof::inline v1
