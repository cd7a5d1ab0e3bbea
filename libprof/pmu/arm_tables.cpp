// Arm publishes two layouts. Its telemetry specifications have events, metrics and groups, for a
// range of a core's revisions. The older files of ARM-software/data have only events, for many more
// cores. Neither comes with a map file: each table names its core itself.

#include <algorithm>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

void add_arm_event(Table& table, const std::string& name, const TableValue& entry,
                   const TableFile& file) {
  // Events without a name or a code exist only on the trace bus.
  const std::string& text = entry["code"].text;
  if (name.empty() || text.empty()) return;
  const auto code = parse_integer<uint64_t>(text);
  if (!code)
    fail_malformed(file.path, str_format("the code of '{}' is '{}', which is no number",
                                         printable(name), printable(text.substr(0, 40))));
  const std::string& description = entry["description"].text;
  const std::string& title = entry["title"].text;
  NamedEvent event{
      .name = to_lower(name),
      .terms = str_format("event={:#x}", *code),
      .description = title.empty() ? description.substr(0, description.find(". ")) : title,
      .long_description = description,
      .topic = to_lower(entry["component"].text),
      .source = NamedEvent::Source::table};
  table.events.emplace(to_lower(name), TableEvent{std::move(event)});
}

/// The groups that list each of their `members`, by the member's name in lower case.
std::map<std::string, std::vector<std::string>> groups_by_member(const TableValue& groups,
                                                                 std::string_view members) {
  std::map<std::string, std::vector<std::string>> result;
  for (const TableValue& group : groups.children)
    for (const TableValue& member : group[members].children)
      result[to_lower(member.text)].push_back(group.key);
  return result;
}

void add_json_files(std::vector<std::string>& paths, const std::string& folder, int depth) {
  for (const std::string& name : list_folder(folder)) {
    if (name.ends_with(".json"))
      paths.push_back(folder + "/" + name);
    else if (depth > 0)
      add_json_files(paths, folder + "/" + name, depth - 1);
  }
}

uint64_t number_or_zero(const TableValue& value) {
  return parse_integer<uint64_t>(value.text).value_or(0);
}

}  // namespace

Table read_arm_table(const TableValue& root, const TableFile& file) {
  Table table;
  const TableValue& events = root["events"];
  for (const TableValue& entry : events.children)
    add_arm_event(table, events.kind == TableValue::Kind::array ? entry["name"].text : entry.key,
                  entry, file);
  for (const auto& [name, topics] : groups_by_member(root["groups"]["function"], "events"))
    if (const auto found = table.events.find(name); found != table.events.end())
      found->second.event.topic = to_lower(topics[0]);

  auto groups = groups_by_member(root["groups"]["metrics"], "metrics");
  for (const TableValue& entry : root["metrics"].children) {
    if (entry["formula"].text.empty())
      fail_malformed(file.path, str_format("the metric '{}' has no formula", printable(entry.key)));
    const std::string& unit = entry["units"].text;
    table.metrics.push_back({.name = entry.key,
                             .expression = entry["formula"].text,
                             .description = entry["title"].text,
                             .long_description = entry["description"].text,
                             .groups = groups[to_lower(entry.key)],
                             .unit = unit.starts_with("percent") ? "%" : unit});
  }
  return table;
}

std::vector<TableFile> find_arm_tables(const std::string& folder, uint64_t midr) {
  const uint64_t implementer = midr >> 24 & 0xff;
  const uint64_t part = midr >> 4 & 0xfff;
  const uint64_t revision = (midr >> 20 & 0xf) << 4 | (midr & 0xf);

  std::vector<std::string> paths;
  for (const char* below : {"", "/telemetry", "/pmu"}) add_json_files(paths, folder + below, 0);
  add_json_files(paths, folder + "/data/pmu/cpu", 2);

  std::map<uint64_t, std::string> by_last_revision;
  std::vector<TableFile> files;
  for (const std::string& path : paths) {
    // Looking for the part number spares parsing the tables of sixty other cores.
    const std::string text = to_lower(try_read_file(path, max_table_size).value_or(""));
    if (text.find(str_format("{:x}\"", part)) == std::string::npos) continue;
    const TableValue root = read_json_table(path);
    const TableValue& product = root["product_configuration"];
    if (number_or_zero(product["implementer"]) == implementer &&
        number_or_zero(product["part_num"]) == part)
      by_last_revision.emplace(number_or_zero(product["major_revision"]) << 4 |
                                   number_or_zero(product["minor_revision"]),
                               path);
    else if (number_or_zero(root["cpuid"]) == (implementer << 12 | part))
      files.push_back({.path = path, .other_events = false, .metrics = false});
  }
  // A specification holds up to the revision that it names, and the newest for all later ones.
  if (!by_last_revision.empty()) {
    const auto chosen =
        by_last_revision.lower_bound(std::min(revision, by_last_revision.rbegin()->first));
    files.insert(files.begin(), {.path = chosen->second, .other_events = false});
  }
  return files;
}

}  // namespace libprof::inline v1
