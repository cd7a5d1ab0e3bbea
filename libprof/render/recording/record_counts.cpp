#include <array>
#include <numeric>

#include <libprof/recording_text.hpp>

#include "libprof/base/flat_map.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/table.hpp"
#include "libprof/base/text.hpp"
#include "libprof/perf_data/format.hpp"

namespace libprof::inline v1 {
namespace {

class RecordCounts {
 public:
  explicit RecordCounts(const Recording& recording)
      : recording_(recording), events_(recording.events().size()) {}

  void add(const Record& record) {
    const auto type = static_cast<uint32_t>(record.type());
    types_[type < types_.size() ? type : 0]++;
    const auto index = record.event_index();
    if (!index) return;
    if (record.type() == RecordType::sample)
      add_sample(record, *index);
    else if (const auto lost = record.lost_samples())
      (record.misc() & misc_filtered_by_bpf ? events_[*index].filtered : events_[*index].lost) +=
          *lost;
  }

  std::string text() const {
    const bool has_aux = types_[static_cast<size_t>(RecordType::aux_trace_info)] > 0;
    std::string out = str_format(
        "\nAggregated stats:{}\n",
        has_aux ? " (excludes AUX area (e.g. instruction trace) decoded / synthesized events)"
                : "");
    const uint64_t total = std::accumulate(types_.begin(), types_.end(), uint64_t{0});
    const auto row = [&](std::string_view name, uint64_t count, bool with_share = false) {
      if (count == 0) return;
      str_append(out, "{:>20} events: {:10}", name, count);
      if (with_share)
        str_append(out, "  ({:4.1f}%)",
                   100. * static_cast<double>(count) / static_cast<double>(total));
      out += '\n';
    };
    row("TOTAL", total);
    for (uint32_t type = 1; type <= types_.size(); type++)
      row(to_string(RecordType{type}), types_[type % types_.size()], true);
    for (size_t index = 0; index < events_.size(); index++) {
      const OfEvent& counts = events_[index];
      if (counts.samples == 0 && counts.lost == 0 && counts.filtered == 0) continue;
      str_append(out, "{} stats:\n", printable(recording_.events()[index].name));
      row("SAMPLE", counts.samples);
      row("LOST_SAMPLES", counts.lost);
      row("LOST_SAMPLES (BPF)", counts.filtered);
    }
    return out;
  }

  std::string json() const {
    TableWriter table{{{"event"}, {"record"}, {"count"}}, {.format = TableStyle::Format::json}};
    const auto row = [&](std::string_view event, std::string_view record, uint64_t count) {
      if (count) table.text(event).text(record).count(count);
    };
    for (uint32_t type = 1; type <= types_.size(); type++)
      row("", to_string(RecordType{type}), types_[type % types_.size()]);
    for (size_t index = 0; index < events_.size(); index++) {
      const std::string& event = recording_.events()[index].name;
      row(event, "SAMPLE", events_[index].samples);
      row(event, "LOST_SAMPLES", events_[index].lost);
      row(event, "LOST_SAMPLES (BPF)", events_[index].filtered);
    }
    return table.to_string();
  }

 private:
  struct OfEvent {
    uint64_t samples = 0;
    uint64_t lost = 0;
    uint64_t filtered = 0;
  };

  /// A sample with counts is one of each event whose count rose.
  void add_sample(const Record& record, size_t index) {
    const perf_event_attr& attr = *recording_.events()[index].attr;
    const auto sample = attr.sample_type & PERF_SAMPLE_READ ? record.sample() : std::nullopt;
    const auto values = sample ? sample->values() : std::nullopt;
    if (!values || !(attr.read_format & PERF_FORMAT_ID)) {
      events_[index].samples++;
      return;
    }
    const uint64_t thread = attr.inherit ? sample->tid().value_or(0) : 0;
    for (size_t member = 0; member < values->size(); member++) {
      const ReadValues::Value value = (*values)[member];
      const uint64_t id = value.id.value_or(0);
      const auto event = recording_.event_index_of(id);
      if (event && std::exchange(last_counts_[{id, thread}], value.count) != value.count)
        events_[*event].samples++;
    }
  }

  const Recording& recording_;
  std::array<uint64_t, 128> types_{};  // the first is for all that lie beyond
  std::vector<OfEvent> events_;
  FlatMap<std::pair<uint64_t, uint64_t>, uint64_t> last_counts_;
};

RecordCounts count_records(Recording& recording) {
  RecordCounts counts{recording};
  for (const Record& record : recording) counts.add(record);
  return counts;
}

}  // namespace

std::string record_counts_text(Recording& recording) { return count_records(recording).text(); }
std::string record_counts_json(Recording& recording) { return count_records(recording).json(); }

}  // namespace libprof::inline v1
