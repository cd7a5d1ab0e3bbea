#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/vendor.hpp"

namespace libprof::inline v1 {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void sort_naturally(std::vector<std::string>& names) {
  std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
}

// Of Intel's names, "cpu_core" is not the first in the alphabet.
void put_big_cores_first(std::vector<std::string>& names) {
  const auto big = std::find(names.begin(), names.end(), "cpu_core");
  if (big != names.end()) std::rotate(names.begin(), big, big + 1);
}

std::optional<CpuList> read_cpus(const std::string& path) {
  const auto text = read_pmu_file(path);
  if (!text) return std::nullopt;
  try {
    return text->empty() ? CpuList{} : CpuList::parse(*text);
  } catch (const Error& error) {
    fail_malformed(path, error.what());
  }
}

PmuKind kind_without_cpus(std::string_view name) {
  if (name == "cpu" || name == "cpum_cf") return PmuKind::core;
  if (name == "software") return PmuKind::software;
  if (name == "tracepoint" || name == "kprobe" || name == "uprobe") return PmuKind::tracepoint;
  return name == "breakpoint" ? PmuKind::breakpoint : PmuKind::other;
}

// A box's number, or its address in hexadecimal: "_3", "3", "_0_1", "_fe01c000".
bool is_box_suffix(std::string_view suffix) {
  if (suffix.find_first_not_of("0123456789_") == std::string_view::npos) return true;
  return suffix.size() > 4 && suffix[0] == '_' &&
         suffix.find_first_not_of("0123456789abcdef", 1) == std::string_view::npos;
}

bool matches_with_suffix(std::string_view pattern, std::string_view name) {
  if (is_glob(pattern)) return name_matches(pattern, name);
  if (pattern.empty() || !equal_ignoring_case(pattern, name.substr(0, pattern.size())))
    return false;
  const std::string_view suffix = name.substr(pattern.size());
  const bool splits_number =
      !suffix.empty() && suffix[0] != '_' && pattern.back() >= '0' && pattern.back() <= '9';
  return !splits_number && is_box_suffix(suffix);
}

template <class Wanted>
std::vector<Pmu> load_those(const PmuCatalog::State& catalog, const std::vector<std::string>& names,
                            Wanted wanted) {
  std::vector<Pmu> pmus;
  for (const std::string& name : names)
    if (wanted(name))
      if (auto pmu = catalog.load(name)) pmus.push_back(std::move(*pmu));
  return pmus;
}

bool any_name(const std::string&) { return true; }

std::string alias_of(const PmuCatalog::State& catalog, const std::string& name) {
  if (catalog.root.empty()) return catalog.load(name)->alias();
  return read_value(catalog.folder_of(name) + "/alias").value_or("");
}

}  // namespace

bool is_offline(const Pmu& pmu) {
  return pmu.is_hybrid() && pmu.cpus().empty() && !state_of(pmu).folder.empty();
}

bool is_auxtrace_name(std::string_view name) {
  return name == "intel_pt" || name == "intel_bts" || name == "cs_etm" ||
         name.starts_with("arm_spe") || name.starts_with("hisi_ptt");
}

std::string without_box_number(const Pmu& pmu) {
  const std::string& name = pmu.name();
  const size_t last = name.find_last_not_of("0123456789");
  const bool is_numbered = last != std::string::npos && last + 1 < name.size() && name[last] == '_';
  return is_numbered && pmu.is_uncore() ? name.substr(0, last) : name;
}

bool pmu_name_matches(std::string_view pattern, std::string_view name) {
  constexpr std::string_view prefix = "uncore_";
  return matches_with_suffix(pattern, name) ||
         (name.starts_with(prefix) && matches_with_suffix(pattern, name.substr(prefix.size())));
}

std::string PmuCatalog::State::folder_of(std::string_view name) const {
  return str_format("{}/bus/event_source/devices/{}", root, name);
}

const std::vector<std::string>& PmuCatalog::State::names() const {
  return all_names.get([&] {
    std::vector<std::string> found = list_folder(folder_of(""));
    sort_naturally(found);
    return found;
  });
}

const std::vector<std::string>& PmuCatalog::State::core_names() const {
  return all_core_names.get([&] {
    if (exists(folder_of("cpu"))) return std::vector<std::string>{"cpu"};
    std::vector<std::string> found;
    for (const std::string& name : names())
      if (kind_without_cpus(name) == PmuKind::core || exists(folder_of(name) + "/cpus"))
        found.push_back(name);
    put_big_cores_first(found);
    return found;
  });
}

std::optional<Pmu> PmuCatalog::State::load(const std::string& name) const {
  const std::lock_guard lock{mutex};
  if (const auto found = loaded.find(name); found != loaded.end()) return found->second;
  if (root.empty() || name.empty() || name[0] == '.' || name.find('/') != std::string::npos)
    return std::nullopt;

  auto pmu = std::make_shared<Pmu::State>();
  pmu->folder = folder_of(name);
  if (!exists(pmu->folder + "/.")) return std::nullopt;
  const auto type = parse_integer<uint32_t>(read_pmu_file(pmu->folder + "/type").value_or(""));
  if (!type) fail_malformed(pmu->folder + "/type", "it is missing or holds no number");
  pmu->name = name;
  pmu->type = *type;
  pmu->kind = kind_without_cpus(name);
  pmu->vendor = vendor;
  if (auto cpus = read_cpus(pmu->folder + "/cpus")) {
    pmu->cpus = std::move(*cpus);
    pmu->kind = PmuKind::core;
    pmu->hybrid = core_names().size() > 1;
  } else if (auto mask = read_cpus(pmu->folder + "/cpumask")) {
    pmu->cpus = std::move(*mask);
    if (pmu->kind == PmuKind::other && !is_auxtrace_name(name) && !name.starts_with("ibs_"))
      pmu->kind = PmuKind::uncore;
  }
  return loaded.emplace(name, StateAccess::make<Pmu>(std::move(pmu))).first->second;
}

std::vector<Pmu> PmuCatalog::State::owners_of(std::string_view event) const {
  return load_those(*this, names(), [&](const std::string& name) {
    if (root.empty()) return state_of(*load(name)).own_event(event).has_value();
    const std::vector<std::string> files = list_event_files(folder_of(name));
    return std::any_of(files.begin(), files.end(),
                       [&](const std::string& file) { return equal_ignoring_case(file, event); });
  });
}

PmuCatalog PmuCatalog::from_sysfs(std::string root, CatalogOptions options) {
  while (root.size() > 1 && root.back() == '/') root.pop_back();
  auto state = std::make_shared<State>();
  state->root = root.empty() ? "." : std::move(root);
  if (state->root != "/sys" && !exists(state->folder_of("")))
    fail(
        std::errc::no_such_file_or_directory,
        "{} is not a copy of /sys: it has no folder bus/event_source/devices; name the folder that "
        "holds 'bus'",
        printable(state->root));
  state->vendor = std::make_shared<VendorNames>(state->root, std::move(options));
  return PmuCatalog{std::move(state)};
}

PmuCatalog PmuCatalog::from_descriptions(std::vector<PmuDescription> pmus, CatalogOptions options) {
  if (!options.table_path) options.table_path.emplace();
  auto state = std::make_shared<State>();
  state->vendor = std::make_shared<VendorNames>("", std::move(options));
  std::vector<std::string> names;
  std::vector<std::string> cores;
  for (const PmuDescription& pmu : pmus) {
    names.push_back(pmu.name);
    if (pmu.kind == PmuKind::core) cores.push_back(pmu.name);
  }
  for (PmuDescription& description : pmus) {
    const auto pmu = describe_pmu(std::move(description));
    pmu->hybrid = pmu->kind == PmuKind::core && cores.size() > 1;
    pmu->vendor = state->vendor;
    if (!state->loaded.emplace(pmu->name, StateAccess::make<Pmu>(pmu)).second)
      fail(std::errc::invalid_argument, "two PMUs are named '{}'; rename one",
           printable(pmu->name));
  }
  sort_naturally(names);
  put_big_cores_first(cores);
  state->all_names.set(std::move(names));
  state->all_core_names.set(std::move(cores));
  return PmuCatalog{std::move(state)};
}

const std::string& PmuCatalog::sysfs_root() const noexcept { return state_->root; }
const std::string& PmuCatalog::cpu_id() const { return state_->vendor->cpu_id(); }

std::vector<Pmu> PmuCatalog::all() const { return load_those(*state_, state_->names(), any_name); }

std::vector<Pmu> PmuCatalog::cores() const {
  std::vector<Pmu> cores = load_those(*state_, state_->core_names(), any_name);
  std::erase_if(cores, is_offline);
  return cores;
}

std::optional<Pmu> PmuCatalog::find(std::string_view name) const {
  if (auto exact = state_->load(std::string{name})) return exact;
  if (name.empty()) return std::nullopt;
  for (const std::string& each : state_->names())
    if (equal_ignoring_case(each, name) || equal_ignoring_case(alias_of(*state_, each), name))
      return state_->load(each);
  return std::nullopt;
}

std::optional<Pmu> PmuCatalog::find_type(uint32_t type) const {
  for (const std::string& name : state_->names())
    if (auto pmu = state_->load(name); pmu && pmu->type() == type) return pmu;
  return std::nullopt;
}

std::vector<Pmu> PmuCatalog::match(std::string_view pattern) const {
  if (auto exact = state_->load(std::string{pattern})) return {std::move(*exact)};
  std::vector<Pmu> pmus = load_those(*state_, state_->names(), [&](const std::string& name) {
    return pmu_name_matches(pattern, name);
  });
  if (!pmus.empty()) return pmus;
  return load_those(*state_, state_->names(), [&](const std::string& name) {
    const std::string alias = alias_of(*state_, name);
    return !alias.empty() && pmu_name_matches(pattern, alias);
  });
}

const std::vector<MetricDefinition>& PmuCatalog::table_metrics() const {
  return state_->vendor->metrics(cores());
}

const std::vector<std::string>& PmuCatalog::table_files() const { return state_->vendor->files(); }

}  // namespace libprof::inline v1
