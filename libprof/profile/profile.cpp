#include <algorithm>

#include <libprof/profile.hpp>
#include <libprof/recording.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"
#include "libprof/profile/accumulator.hpp"
#include "libprof/profile/builder_access.hpp"
#include "libprof/profile/details.hpp"
#include "libprof/profile/filter.hpp"
#include "libprof/profile/payload_keys.hpp"
#include "libprof/profile/read_records.hpp"
#include "libprof/profile/run.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint32_t branch_outcome_and_cycles = 0xfffff;

ProfileData empty_profile(std::span<const RecordedEvent> events, const ProfileOptions& options) {
  check_filter(options.filter, events);
  ProfileData data{.filter = options.filter, .kept = options.branches ? kept_branches : 0U};
  data.payload_keys = PayloadKeys::choose(events, options.keys);
  for (const std::string& key : options.keys) data.kept |= find_key(data, key).needs;
  if (options.detailed.value_or(false)) data.kept |= kept_details | kept_lines;
  if (options.weighted) data.kept |= kept_weights;
  if (options.time_quantum.count() <= 0)
    fail(std::errc::invalid_argument, "the time quantum must be above zero, such as 100ms");

  const bool branches = data.kept & kept_branches;
  if (branches && std::none_of(events.begin(), events.end(), [](const RecordedEvent& event) {
        return event.attr->sample_type & PERF_SAMPLE_BRANCH_STACK;
      }))
    fail(std::errc::invalid_argument,
         "the samples have no branch stacks; record with `SamplerOptions::branch_filter`");
  for (const RecordedEvent& event : events)
    data.events.push_back({.name = event.name,
                           .has_stacks = !branches && has_call_graph(*event.attr),
                           .group_size = event.group_size,
                           .group_name = event.group_name,
                           .is_time = is_clock(event.attr)});
  return data;
}

bool has_inlined_calls(const ProfileData& data, const ProfileOptions& options) {
  return options.inlined_calls &&
         (options.detailed.value_or(false) ||
          std::any_of(data.events.begin(), data.events.end(),
                      [](const ProfileEvent& event) { return event.has_stacks; }));
}

ReplayOptions replay_options(const ProfileData& data, const ProfileOptions& options) {
  using Detail = ReplayOptions::Detail;
  return {.symbols = options.symbols,
          .detail = data.kept & kept_lines             ? Detail::lines
                    : has_inlined_calls(data, options) ? Detail::inlined_calls
                                                       : Detail::symbols,
          .background_threads = options.background_threads,
          .max_stack = options.max_stack};
}

Profile read_profile(Recording& recording, const ProfileOptions& options) {
  ProfileBuilder builder{recording, options};
  read_records(recording, options.progress, [&](const Record& record) { builder.add(record); });
  return builder.snapshot();
}

}  // namespace

class ProfileBuilder::State {
 public:
  template <class Source>
  State(const Source& source, std::span<const RecordedEvent> events, const ProfileOptions& options)
      : data_(empty_profile(events, options)),
        replay_(source, replay_options(data_, options)),
        sums_(data_, has_inlined_calls(data_, options)),
        run_(source, options.detailed.value_or(false)),
        quantum_(options.time_quantum.count()),
        filters_moments_(!options.filter.cpus.empty() || !options.filter.times.empty()) {
    if (data_.payload_keys) payloads_.emplace(*data_.payload_keys, replay_);
    if (data_.kept & kept_data)
      details_ = std::make_unique<DetailTable>(data_, events, options.symbols);
  }

  void add(const Record& record) {
    replay_.apply(record, [this](const ResolvedSample& sample) { add(sample, 0); });
    if (record.type() == RecordType::sample) return;
    if (record.type() == RecordType::lost && record.bytes().size() >= 24)
      loss_.records += record.lost()->count;
    else if (record.type() == RecordType::lost_samples && record.bytes().size() >= 16)
      loss_.samples += *record.lost_samples();
  }

  std::shared_ptr<const ProfileData> snapshot() {
    sums_.fold();
    data_.lost = loss_.total();
    data_.warnings = first_warnings_;
    data_.warnings.add_all(replay_.warnings());
    for (const ProfileEvent& event : data_.events)
      if (event.total.period == UINT64_MAX)
        data_.warnings.add(Warning::Kind::damaged_input,
                           str_format("the periods of '{}' add up to more than 64 bits hold, so "
                                      "its shares are wrong; the "
                                      "recording is damaged, so record again",
                                      printable(event.name)));
    run_.describe(data_, quantum_);
    if (details_) details_->describe();
    return std::make_shared<ProfileData>(data_);
  }

 private:
  friend class BuilderAccess;

  void add(const ResolvedSample& sample, uint32_t label) {
    const Sample& fields = *sample.fields;
    if (filters_moments_ && !matches_moment(data_.filter, sample.time, fields.cpu())) return;
    if (sample.comm.data() != last_comm_.data()) [[unlikely]]
      last_comm_index_ = sums_.string_index(last_comm_ = sample.comm);
    ProfileData::Context context{static_cast<uint32_t>(sample.event_index), last_comm_index_,
                                 sample.pid, sample.tid};
    context.label = label;
    if (payloads_) context.payload = sums_.string_index(payloads_->values_of(sample));
    if (data_.kept & kept_cpus) context.cpu = static_cast<int32_t>(fields.cpu().value_or(-1));
    std::span<const ResolvedAddress> stack = sample.stack;
    if (data_.kept & kept_details) {
      context.time = run_.slice_of(sample.time);
      if (stack.empty()) stack = {&sample.ip, 1};  // for the calls that are inlined there
    }
    if (data_.kept & kept_times) context.time = sample.time.value_or(0) / quantum_ * quantum_;
    if (details_) context.detail = details_->index_of(sample, replay_);

    if (!(data_.kept & kept_branches)) {
      sums_.add(sums_.context_index(context), *sample.ip.frame, stack, nullptr,
                data_.kept & kept_weights ? std::max<uint64_t>(fields.weight().value_or(1), 1)
                                          : sample.period);
    } else if (const auto taken = fields.branch_stack()) {
      for (const Branch branch : taken->branches) {
        context.branch_flags = branch.flags & branch_outcome_and_cycles;
        const Frame& from = *replay_.resolve(sample.pid, branch.from).frame;
        sums_.add(sums_.context_index(context), from, {},
                  replay_.resolve(sample.pid, branch.to).frame, 1);
      }
    }
  }

  ProfileData data_;
  Replay replay_;
  std::optional<PayloadKeyReader> payloads_;
  Accumulator sums_;
  RunTracker run_;
  std::unique_ptr<DetailTable> details_;
  uint64_t quantum_;
  bool filters_moments_;
  std::string_view last_comm_;
  uint32_t last_comm_index_ = 0;
  RecordingLoss loss_;
  Warnings first_warnings_;
};

void BuilderAccess::add(const ResolvedSample& sample, std::string_view label) {
  state_.add(sample, state_.sums_.string_index(label));
}

void BuilderAccess::set_warnings(Warnings warnings) {
  state_.first_warnings_ = std::move(warnings);
}

void BuilderAccess::decay(double share) {
  state_.sums_.decay(share);
  if (share == 0) state_.run_.restart();
  for (uint64_t* count : {&state_.loss_.records, &state_.loss_.samples})
    *count = static_cast<uint64_t>(static_cast<double>(*count) * share);
}

Replay& BuilderAccess::replay() { return state_.replay_; }
Accumulator& BuilderAccess::sums() { return state_.sums_; }

ProfileBuilder::ProfileBuilder(std::span<const RecordedEvent> events, const ProfileOptions& options)
    : state_(std::make_unique<State>(events, events, options)) {}

ProfileBuilder::ProfileBuilder(const Recording& recording, const ProfileOptions& options)
    : state_(std::make_unique<State>(recording, recording.events(), options)) {}

ProfileBuilder::ProfileBuilder(ProfileBuilder&& other) noexcept = default;
ProfileBuilder& ProfileBuilder::operator=(ProfileBuilder&& other) noexcept = default;
ProfileBuilder::~ProfileBuilder() = default;

void ProfileBuilder::add(const Record& record) { state_->add(record); }
Profile ProfileBuilder::snapshot() { return Profile{state_->snapshot()}; }

Profile::Profile(Recording& recording, const ProfileOptions& options)
    : Profile(read_profile(recording, options)) {}

std::span<const ProfileEvent> Profile::events() const& noexcept { return data_->events; }
uint64_t Profile::lost() const noexcept { return data_->lost; }
Warnings Profile::warnings() const { return data_->warnings; }

}  // namespace libprof::inline v1
