#include "libprof/profile/keys.hpp"

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/profile/filter.hpp"
#include "libprof/profile/payload_keys.hpp"

namespace libprof::inline v1 {
namespace {

using Data = const ProfileData&;
using Subject = KeyDefinition::Subject;

KeyValue comm_of(Data data, uint32_t index) { return {0, data.strings[data.contexts[index].comm]}; }

KeyValue task_value(Data data, uint32_t index, int32_t id) {
  return {id, str_format("{}:{}", id, data.strings[data.contexts[index].comm])};
}

KeyValue thread_of(Data data, uint32_t index) {
  return task_value(data, index, data.contexts[index].tid);
}

KeyValue process_of(Data data, uint32_t index) {
  return task_value(data, index, data.contexts[index].pid);
}

KeyValue label_of(Data data, uint32_t index) {
  return {0, data.strings[data.contexts[index].label]};
}

KeyValue cpu_of(Data data, uint32_t index) {
  return {data.contexts[index].cpu, str_format("{:03}", data.contexts[index].cpu)};
}

KeyValue time_of(Data data, uint32_t index) {
  const uint64_t microseconds = data.contexts[index].time / 1000;
  return {static_cast<int64_t>(microseconds),
          str_format("{}.{:06}", microseconds / 1'000'000, microseconds % 1'000'000)};
}

Branch branch_of(Data data, uint32_t index) { return {0, 0, data.contexts[index].branch_flags}; }

KeyValue mispredict_of(Data data, uint32_t index) {
  return {0, branch_of(data, index).mispredicted() ? "Y" : "N"};
}

KeyValue transaction_of(Data data, uint32_t index) {
  return {0, branch_of(data, index).in_transaction() ? "T" : "."};
}

KeyValue abort_of(Data data, uint32_t index) {
  return {0, branch_of(data, index).aborted() ? "A" : "."};
}

KeyValue cycles_of(Data data, uint32_t index) {
  const unsigned cycles = branch_of(data, index).cycles();
  return {cycles, cycles ? std::to_string(cycles) : "-"};
}

KeyValue binary_of(Data data, uint32_t index) {
  const std::string& path = data.strings[data.sites[index].binary];
  if (const auto pid = jit_map_process(path)) return {0, str_format("[JIT] tid {}", *pid)};
  return {0, path.empty() ? "[unknown]" : short_binary_name(path)};
}

KeyValue symbol_of(Data data, uint32_t index) {
  const ProfileData::Site& site = data.sites[index];
  KeyValue value{0, data.strings[site.function], site.in_kernel, {site.binary, site.position}};
  if (site.inlined) value.text += " (inlined)";
  if (!site.function)
    value.text = site.position ? str_format("{:#018x}", site.position) : std::string(16, '0');
  return value;
}

std::string file_name(Data data, const ProfileData::Site& site) {
  const std::string& path = data.strings[site.file];
  return path.substr(path.rfind('/') + 1);
}

KeyValue line_of(Data data, uint32_t index) {
  const ProfileData::Site& site = data.sites[index];
  if (site.file) return {0, str_format("{}:{}", file_name(data, site), site.line)};
  if (site.function) return {0, str_format("{}+{}", data.strings[site.function], site.offset)};
  return {0, str_format("{}[{:x}]", binary_of(data, index).text, site.position)};
}

KeyValue file_of(Data data, uint32_t index) { return {0, file_name(data, data.sites[index])}; }

constexpr KeyDefinition definitions[] = {
    {"comm", "Command", Subject::context, 0, comm_of},
    {"pid", "Pid:Command", Subject::context, 0, thread_of},
    {"tid", "Tid:Command", Subject::context, 0, thread_of},
    {"tgid", "Tgid:Command", Subject::context, 0, process_of},
    {"label", "Label", Subject::context, 0, label_of},
    {"dso", "Shared Object", Subject::site, 0, binary_of},
    {"sym", "Symbol", Subject::site, 0, symbol_of},
    {"srcline", "Source:Line", Subject::site, kept_lines, line_of},
    {"srcfile", "Source File", Subject::site, kept_lines, file_of},
    {"cpu", "CPU", Subject::context, kept_cpus, cpu_of},
    {"time", "Time", Subject::context, kept_times, time_of},
    {"dso_from", "Source Shared Object", Subject::site, kept_branches, binary_of},
    {"dso_to", "Target Shared Object", Subject::target, kept_branches, binary_of},
    {"symbol_from", "Source Symbol", Subject::site, kept_branches, symbol_of},
    {"symbol_to", "Target Symbol", Subject::target, kept_branches, symbol_of},
    {"mispredict", "Branch Mispredicted", Subject::context, kept_branches, mispredict_of},
    {"in_tx", "Branch in transaction", Subject::context, kept_branches, transaction_of},
    {"abort", "Transaction abort", Subject::context, kept_branches, abort_of},
    {"cycles", "Basic Block Cycles", Subject::context, kept_branches, cycles_of},
};

}  // namespace

KeyValue KeyDefinition::value(const ProfileData& data, uint32_t index) const {
  return value_of ? value_of(data, index) : data.payload_keys->value_of(data, index, *this);
}

const KeyDefinition* find_fixed_key(std::string_view name) {
  const std::string typed = to_lower(trim(name));
  for (const KeyDefinition& key : definitions)
    if (key.name == (typed == "symbol" ? "sym" : typed)) return &key;
  for (const KeyDefinition& key : detail_keys())
    if (key.name == typed) return &key;
  return nullptr;
}

std::vector<std::string> key_names() {
  std::vector<std::string> names;
  for (const KeyDefinition& key : definitions) names.emplace_back(key.name);
  for (const KeyDefinition& key : detail_keys()) names.emplace_back(key.name);
  return names;
}

const KeyDefinition& find_key(const ProfileData& data, std::string_view name) {
  const KeyDefinition* key = find_fixed_key(name);
  if (!key && data.payload_keys) key = data.payload_keys->find(name);
  if (!key)
    fail(std::errc::invalid_argument, "'{}' is not a sort key that libprof has; use {}",
         printable(name), join(key_names(), ", "));
  return *key;
}

std::string key_cell(const ProfileTable::Key& value, const KeyDefinition& key,
                     const std::optional<std::string>& separator) {
  std::string text = printable(value.text);
  if (key.is_symbol()) text.insert(0, value.in_kernel ? "[k] " : "[.] ");
  if (separator && !separator->empty())
    for (size_t at = 0; (at = text.find(*separator, at)) != text.npos; at++)
      text.replace(at, separator->size(), ".");
  return text;
}

std::string_view without_clone_suffix(std::string_view function) {
  function = function.substr(0, function.find(" [clone ."));
  for (const std::string_view kind : {".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."})
    if (const size_t at = function.find(kind);
        at != function.npos && function.find_first_of("0123456789", at) == at + kind.size())
      function = function.substr(0, at);
  if (function.ends_with(".cold")) function.remove_suffix(5);
  return function;
}

std::string site_label(const ProfileData& data, const ProfileData::Site& site) {
  if (site.function) return data.strings[site.function];
  return site.position ? str_format("{:#x}", site.position) : "0";
}

}  // namespace libprof::inline v1
