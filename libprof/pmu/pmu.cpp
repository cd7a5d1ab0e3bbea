#include <algorithm>
#include <bit>
#include <cmath>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/vendor.hpp"

namespace libprof::inline v1 {
namespace {

std::string optional_text(const Pmu::State& pmu, std::string_view file) {
  return read_pmu_file(str_format("{}/{}", pmu.folder, file)).value_or("");
}

NamedEvent read_event(const Pmu::State& pmu, const std::string& name) {
  const std::string path = pmu.folder + "/events/" + name;
  NamedEvent event{.name = name, .terms = read_pmu_file(path).value_or("")};
  if (event.terms.empty()) fail_malformed(path, "it holds no terms");
  event.unit = read_pmu_file(path + ".unit").value_or("");
  event.per_package = read_pmu_file(path + ".per-pkg").value_or("0") != "0";
  event.snapshot = read_pmu_file(path + ".snapshot").value_or("0") != "0";
  if (const auto text = read_pmu_file(path + ".scale")) {
    const auto scale = parse_double(*text);
    if (!scale || !std::isfinite(*scale)) fail_malformed(path + ".scale", "it holds no number");
    event.scale = *scale;
  }
  return event;
}

const std::vector<std::string>& event_files_of(const Pmu::State& pmu) {
  return pmu.event_files.get([&] { return list_event_files(pmu.folder); });
}

uint64_t capability_bits(const Pmu& pmu, const std::string& name) {
  const auto found = pmu.capabilities().find(name);
  if (found == pmu.capabilities().end()) return 0;
  return parse_integer<uint64_t>(found->second, 16).value_or(0);
}

// The highest of the choices, which are the bits of `allowed`, that is no more than `wanted`; or
// else the lowest.
unsigned nearest_choice(uint64_t allowed, unsigned wanted) {
  const uint64_t below = allowed & ((uint64_t{2} << wanted) - 1);
  if (below != 0) return 63 - std::countl_zero(below);
  return allowed != 0 ? std::countr_zero(allowed) : 0;
}

// The defaults of perf-intel-pt(1): timestamps, branches, and a synchronisation packet for about
// every 16 KiB of trace.
uint64_t intel_pt_defaults(const Pmu& pmu) {
  Attr attr;
  const auto set = [&](std::string_view term, uint64_t value) {
    if (const auto format = pmu.format(term)) format->encode(attr, value);
  };
  set("tsc", 1);
  if (capability_bits(pmu, "mtc") != 0) {
    set("mtc", 1);
    set("mtc_period", nearest_choice(capability_bits(pmu, "mtc_periods"), 3));
  }
  if (capability_bits(pmu, "psb_cyc") != 0)
    set("psb_period", nearest_choice(capability_bits(pmu, "psb_periods"), 3));
  if (pmu.format("pt")) {
    set("pt", 1);
    set("branch", 1);
  }
  return attr->config;
}

}  // namespace

void fail_malformed(std::string_view path, std::string_view problem) {
  fail(std::errc::bad_message, "{} is malformed: {}; correct it, or copy it again from its source",
       printable(path), problem);
}

std::optional<std::string> read_pmu_file(const std::string& path) {
  auto value = read_value(path);
  if (const int error = errno; !value && error != ENOENT && error != ENOTDIR)
    fail_errno(error, "cannot read {}", printable(path));
  return value;
}

std::vector<std::string> list_event_files(const std::string& pmu_folder) {
  std::vector<std::string> names = list_folder(pmu_folder + "/events");
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".unit") || name.ends_with(".scale") || name.ends_with(".per-pkg") ||
           name.ends_with(".snapshot");
  });
  return names;
}

std::vector<std::string> NamedEvent::parameters() const {
  std::vector<std::string> names;
  for (const std::string_view term : split(terms, ','))
    if (term.ends_with('?')) names.emplace_back(trim(term.substr(0, term.find('='))));
  return names;
}

std::shared_ptr<Pmu::State> describe_pmu(PmuDescription description) {
  auto state = std::make_shared<Pmu::State>();
  state->name = std::move(description.name);
  state->type = description.type;
  state->kind = description.kind;
  state->cpus = std::move(description.cpus);
  state->alias.set(std::move(description.alias));
  state->identifier.set(std::move(description.identifier));
  state->capabilities.set(std::move(description.capabilities));
  std::map<std::string, PmuFormat> by_name;
  for (const PmuFormat& format : description.formats) by_name.emplace(format.name, format);
  description.formats.clear();
  for (const auto& entry : by_name) description.formats.push_back(entry.second);
  state->formats.set(std::move(description.formats));
  state->event_files.set({});
  state->described_events = std::move(description.events);
  return state;
}

std::optional<NamedEvent> Pmu::State::own_event(std::string_view event) const {
  for (const NamedEvent& described : described_events)
    if (equal_ignoring_case(described.name, event)) return described;
  for (const std::string& file : event_files_of(*this))
    if (equal_ignoring_case(file, event)) return read_event(*this, file);
  return std::nullopt;
}

Pmu::Pmu(PmuDescription description) : state_(describe_pmu(std::move(description))) {}

const std::string& Pmu::name() const noexcept { return state_->name; }
uint32_t Pmu::type() const noexcept { return state_->type; }
PmuKind Pmu::kind() const noexcept { return state_->kind; }
bool Pmu::is_hybrid() const noexcept { return state_->hybrid; }
const CpuList& Pmu::cpus() const noexcept { return state_->cpus; }

const std::string& Pmu::alias() const {
  return state_->alias.get([&] { return optional_text(*state_, "alias"); });
}

const std::string& Pmu::identifier() const {
  return state_->identifier.get([&] { return optional_text(*state_, "identifier"); });
}

bool Pmu::is_auxtrace() const noexcept { return is_auxtrace_name(name()); }

bool Pmu::is_selectable() const noexcept { return is_auxtrace() || name().starts_with("ibs_"); }

std::optional<unsigned> Pmu::max_precise() const {
  const auto found = capabilities().find("max_precise");
  if (found == capabilities().end()) return std::nullopt;
  const auto level = parse_integer<unsigned>(found->second);
  if (!level || *level > 3)
    fail_malformed(state_->folder + "/caps/max_precise", "it holds no number from 0 to 3");
  return level;
}

uint64_t Pmu::default_config() const { return name() == "intel_pt" ? intel_pt_defaults(*this) : 0; }

const std::map<std::string, std::string>& Pmu::capabilities() const {
  return state_->capabilities.get([&] {
    std::map<std::string, std::string> values;
    for (const std::string& file : list_folder(state_->folder + "/caps"))
      if (auto value = read_value(state_->folder + "/caps/" + file)) values[file] = *value;
    return values;
  });
}

const std::vector<PmuFormat>& Pmu::formats() const {
  return state_->formats.get([&] {
    std::vector<PmuFormat> all;
    for (const std::string& file : list_folder(state_->folder + "/format")) {
      const std::string bits = optional_text(*state_, "format/" + file);
      try {
        all.push_back(PmuFormat::parse(file, bits));
      } catch (const Error& error) {
        fail_malformed(state_->folder + "/format/" + file, error.what());
      }
    }
    return all;
  });
}

std::optional<PmuFormat> Pmu::format(std::string_view name) const {
  for (const PmuFormat& each : formats())
    if (equal_ignoring_case(each.name, name)) return each;
  return std::nullopt;
}

std::vector<NamedEvent> Pmu::events() const {
  std::map<std::string, NamedEvent> by_name;
  const auto add = [&](NamedEvent event) {
    const auto [place, is_new] = by_name.try_emplace(to_lower(event.name), event);
    NamedEvent& kept = place->second;
    if (is_new || !kept.description.empty()) return;
    kept.description = std::move(event.description);
    kept.long_description = std::move(event.long_description);
    kept.topic = std::move(event.topic);
  };
  for (const NamedEvent& event : state_->described_events) add(event);
  for (const std::string& file : event_files_of(*state_)) add(read_event(*state_, file));
  if (state_->vendor)
    for (NamedEvent& event : state_->vendor->events(*this)) add(std::move(event));
  std::vector<NamedEvent> all;
  for (auto& entry : by_name) all.push_back(std::move(entry.second));
  return all;
}

std::optional<NamedEvent> Pmu::event(std::string_view name) const {
  if (auto own = state_->own_event(name)) return own;
  return state_->vendor ? state_->vendor->find(*this, name) : std::nullopt;
}

void note_missing(const Pmu& pmu, PmuFeature feature) noexcept {
  StateAccess::state(pmu).missing_features |= uint64_t{1} << static_cast<unsigned>(feature);
}

bool Pmu::lacks(PmuFeature feature) const noexcept {
  return state_->missing_features >> static_cast<unsigned>(feature) & 1;
}

}  // namespace libprof::inline v1
