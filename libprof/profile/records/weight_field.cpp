#include "libprof/profile/records/weight_field.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/profile/records/payload_fields.hpp"
#include "libprof/replay/payloads.hpp"

namespace libprof::inline v1 {
namespace {

struct WeighableField {
  std::string_view name;
  std::string_view unit;
  /// Any of these bits of `sample_type` gives it.
  uint64_t sample_type;
  uint64_t (*read)(const Sample&);
};

constexpr uint64_t sample_weight_struct = 1U << 24;

constexpr WeighableField weighable_fields[] = {
    {"weight", "", PERF_SAMPLE_WEIGHT | sample_weight_struct,
     [](const Sample& sample) { return sample.weight().value_or(0); }},
    {"ins_lat", "", sample_weight_struct,
     [](const Sample& sample) -> uint64_t {
       return sample.weight_parts().value_or(WeightParts{}).second;
     }},
    {"p_stage_cyc", "", sample_weight_struct,
     [](const Sample& sample) -> uint64_t {
       return sample.weight_parts().value_or(WeightParts{}).third;
     }},
    {"data_page_size", "bytes", 1U << 22,
     [](const Sample& sample) { return sample.data_page_size().value_or(0); }},
    {"code_page_size", "bytes", 1U << 23,
     [](const Sample& sample) { return sample.code_page_size().value_or(0); }},
};

uint64_t weight_or_one(const Sample& sample) {
  return std::max<uint64_t>(sample.weight().value_or(1), 1);
}

}  // namespace

WeightField::WeightField(std::span<const RecordedEvent> events, const ProfileOptions& options)
    : sources_(events.size()) {
  if (options.weight.empty()) {
    name_ = "weight";
    for (Source& source : sources_) source.of_sample = weight_or_one;
    return;
  }
  const std::string_view typed = options.weight;
  const size_t slash = std::min(typed.find('/'), typed.size());
  name_ = trim(typed.substr(0, slash));
  unit_ = to_lower(trim(typed.substr(std::min(slash + 1, typed.size()))));

  const std::vector<const PayloadField*> fields = find_payload_field(events, name_);
  for (size_t index = 0; index < fields.size(); index++) {
    if (!fields[index]) continue;
    if (fields[index]->kind != PayloadValue::Kind::integer)
      fail(std::errc::invalid_argument,
           "the field '{}' of {} is no number, so it cannot be a weight; sort by it instead",
           printable(name_), printable(events[index].name));
    sources_[index].of_payload = *fields[index];
  }
  if (!fields.empty()) return;

  std::vector<std::string> recorded;
  bool found = false;
  for (const WeighableField& field : weighable_fields)
    for (size_t index = 0; index < events.size(); index++) {
      if (!(events[index].attr->sample_type & field.sample_type)) continue;
      if (recorded.empty() || recorded.back() != field.name) recorded.emplace_back(field.name);
      if (!equal_ignoring_case(field.name, name_)) continue;
      sources_[index].of_sample = field.read;
      if (unit_.empty()) unit_ = field.unit;
      found = true;
    }
  if (found) return;
  std::string choices = list_payload_fields(events);
  if (!recorded.empty()) choices += (choices.empty() ? "  " : "\n  ") + join(recorded, ", ");
  fail(std::errc::invalid_argument, "the samples have no field '{}' to weigh them by; {}",
       printable(name_),
       choices.empty() ? "record a tracepoint, a probe with arguments, or samples with weights"
                       : "they have these:\n" + choices);
}

void WeightField::describe(size_t recorded, ProfileEvent& event) const {
  if (!sources_[recorded].of_sample && !sources_[recorded].of_payload) return;
  event.weight = name_;
  event.unit = unit_ == "ns" ? "nanoseconds" : unit_;
  event.is_time = event.unit == "nanoseconds";
  event.sample_interval = 0;
}

uint64_t WeightField::period_of(const ResolvedSample& sample) {
  const Source& source = sources_[sample.event_index];
  if (source.of_sample) return source.of_sample(*sample.fields);
  if (!source.of_payload) return sample.period;
  samples_++;
  // A tracepoint's period is no number of hits: some give the kernel their own count, as
  // sched_stat_runtime does its nanoseconds. So the field is not multiplied by it.
  const auto value = source.of_payload->read(payload_of(sample));
  // A probe's arguments are unsigned by default, so the top bit means an error code there too.
  if (value && value->integer() >= 0) return static_cast<uint64_t>(value->integer());
  unusable_++;
  return 0;
}

void WeightField::add_warnings(Warnings& warnings) const {
  if (!unusable_) return;
  warnings.add(Warning::Kind::other,
               str_format("in {} of {} samples '{}' is negative, as an error code is, or missing; "
                          "they weigh nothing",
                          unusable_, samples_, printable(name_)),
               unusable_, samples_);
}

}  // namespace libprof::inline v1
