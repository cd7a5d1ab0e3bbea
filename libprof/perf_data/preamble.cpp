#include "libprof/perf_data/preamble.hpp"

namespace libprof::inline v1 {
namespace {

Bytes bytes_of_attr(const RecordedEvent& event) {
  return event.attr.bytes().first(event.attr->size);
}

Bytes bytes_of_ids(const RecordedEvent& event) { return std::as_bytes(std::span{event.ids}); }

size_t aligned(size_t size) { return (size + 7) / 8 * 8; }

void append_tracing_data(ByteBuffer& out, Bytes data) {
  RecordBuilder{out, RecordType::header_tracing_data}
      .put(static_cast<uint32_t>(aligned(data.size())))
      .finish();
  append_bytes(out, data);
  out.resize(aligned(out.size()));
}

}  // namespace

ByteBuffer encode_file_start(std::span<const RecordedEvent> events, Bytes tracing_data,
                             FileHeader& header) {
  ByteBuffer out(sizeof header);
  ByteBuffer entries;
  for (const RecordedEvent& event : events) {
    append_bytes(entries, bytes_of_attr(event));
    append_bytes(entries, object_bytes(FileSection{out.size(), bytes_of_ids(event).size()}));
    append_bytes(out, bytes_of_ids(event));
  }
  header.attr_entry_size = entries.size() / events.size();
  header.attrs = {out.size(), entries.size()};
  append_bytes(out, entries);
  append_bytes(out, tracing_data);
  out.resize(aligned(out.size()));
  header.data = {out.size(), 0};
  std::memcpy(out.data(), &header, sizeof header);
  return out;
}

ByteBuffer encode_file_end(std::span<const RecordedEvent> events, const HeaderFeatures& features,
                           FileHeader& header) {
  std::vector<FileSection> places;
  ByteBuffer sections;
  for (unsigned bit = 1; bit < feature_bit_count; bit++) {
    const auto section = encode_feature(static_cast<Feature>(bit), features, events);
    if (!section) continue;
    header.feature_bits[bit / 64] |= uint64_t{1} << bit % 64;
    places.push_back({sections.size(), section->size()});
    append_bytes(sections, *section);
  }
  ByteBuffer out;
  for (FileSection place : places) {
    place.offset += header.data.offset + header.data.size + places.size() * sizeof place;
    append_bytes(out, object_bytes(place));
  }
  append_bytes(out, sections);
  return out;
}

ByteBuffer encode_pipe_start(std::span<const RecordedEvent> events,
                             const HeaderFeatures& features) {
  ByteBuffer out;
  append_bytes(out, bytes_of(recording_magic));
  append_bytes(out, object_bytes(pipe_header_size));
  for (const RecordedEvent& event : events)
    RecordBuilder{out, RecordType::header_attr}
        .put_bytes(bytes_of_attr(event))
        .put_bytes(bytes_of_ids(event))
        .finish();
  // The first two features have types of record of their own, and in a pipe perf 6.1 stops at one
  // that it does not know.
  for (auto bit = static_cast<unsigned>(Feature::host_name);
       bit <= static_cast<unsigned>(Feature::pmu_capabilities); bit++)
    append_feature_record(out, static_cast<Feature>(bit), features, events);
  if (!features.tracing_data.empty()) append_tracing_data(out, features.tracing_data);
  for (const BuildIdEntry& entry : features.build_ids) append_build_id(out, entry);
  return out;
}

void append_event_updates(ByteBuffer& out, std::span<const RecordedEvent> events) {
  for (const RecordedEvent& event : events) {
    if (event.ids.empty()) continue;
    const auto update = [&](EventUpdate what) {
      RecordBuilder record{out, RecordType::event_update};
      record.put(what).put(event.ids[0]);
      return record;
    };
    update(EventUpdate::name).put_string(event.name).finish();
    if (!event.unit.empty()) update(EventUpdate::unit).put_string(event.unit).finish();
    if (event.scale != 1) update(EventUpdate::scale).put(event.scale).finish();
  }
}

void append_feature_record(ByteBuffer& out, Feature feature, const HeaderFeatures& features,
                           std::span<const RecordedEvent> events) {
  const auto section = encode_feature(feature, features, events);
  if (!section || section->size() + 16 > max_record_size) return;
  RecordBuilder{out, RecordType::header_feature}
      .put(static_cast<uint64_t>(feature))
      .put_bytes(*section)
      .finish();
}

}  // namespace libprof::inline v1
