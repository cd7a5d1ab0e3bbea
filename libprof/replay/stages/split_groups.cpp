#include "libprof/replay/stages/stage.hpp"

namespace libprof::inline v1 {
namespace {

class GroupStage final : public ReplayStage {
 public:
  explicit GroupStage(std::span<const RecordedEvent> events) {
    for (size_t index = 0; index < events.size(); index++)
      for (const uint64_t id : events[index].ids) events_by_id_[id] = index;
  }

  void on_sample(StagedSample& sample) override {
    const std::optional<ReadValues> values = sample.fields->values();
    if (!values) return next().on_sample(sample);
    // An inherited event counts each thread from zero, under one id.
    const uint64_t owner = sample.attr->inherit ? sample.tid : 0;
    for (size_t member = 0; member < values->size(); member++) {
      const ReadValues::Value value = (*values)[member];
      const size_t* event = value.id ? events_by_id_.find(*value.id) : nullptr;
      if (!event && values->size() > 1) continue;
      uint64_t& before = counts_[{value.id.value_or(0), owner}];
      sample.period = value.count - (value.count >= before ? before : 0);
      before = value.count;
      if (event) sample.event_index = *event;
      if (sample.period != 0) next().on_sample(sample);
    }
  }

 private:
  FlatMap<uint64_t, size_t> events_by_id_;
  FlatMap<std::pair<uint64_t, uint64_t>, uint64_t> counts_;  // by id and thread
};

}  // namespace

std::unique_ptr<ReplayStage> split_groups(std::span<const RecordedEvent> events) {
  return std::make_unique<GroupStage>(events);
}

}  // namespace libprof::inline v1
