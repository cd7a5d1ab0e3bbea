#include "libprof/perf_data/event_sections.hpp"

#include "libprof/base/flat_map.hpp"

namespace libprof::inline v1 {

constexpr std::string_view unnamed_group = "{anon_group}";

bool decode_event_names(Bytes section, std::span<RecordedEvent> events) {
  FlatMap<uint64_t, size_t> by_first_id;
  for (size_t index = 0; index < events.size(); index++)
    if (!events[index].ids.empty()) by_first_id[events[index].ids[0]] = index;

  SectionReader in{section};
  Cursor& cursor = in.cursor();
  const uint32_t count = cursor.u32();
  const uint32_t attr_size = cursor.u32();
  for (size_t place = 0; place < count && cursor.ok(); place++) {
    cursor.skip(attr_size);
    uint32_t id_count = 0;
    std::string name;
    in(id_count, name);
    const PackedSpan<uint64_t> ids{cursor.take(id_count, 8)};
    const size_t* known = ids.empty() ? nullptr : by_first_id.find(ids[0]);
    if (const size_t index = known ? *known : place;
        index < events.size() && events[index].name.empty())
      events[index].name = std::move(name);
  }
  return cursor.ok();
}

bool decode_groups(Bytes section, std::span<RecordedEvent> events) {
  SectionReader in{section};
  uint64_t free = 0;
  for (uint32_t left = in.cursor().u32(); left > 0; left--) {
    std::string name;
    uint32_t leader = 0;
    uint32_t size = 0;
    in(name, leader, size);
    if (!in.cursor().ok() || leader < free || size == 0) return false;
    free = uint64_t{leader} + size;
    if (free > events.size()) return false;
    events[leader].group_size = size;
    if (name != unnamed_group) events[leader].group_name = std::move(name);
  }
  return in.cursor().ok();
}

void write_event_descriptions(SectionWriter& out, std::span<const RecordedEvent> events) {
  const uint32_t attr_size = events[0].attr->size;
  out(static_cast<uint32_t>(events.size()), attr_size);
  for (const RecordedEvent& event : events) {
    append_bytes(out.bytes(), event.attr.bytes().first(attr_size));
    out(static_cast<uint32_t>(event.ids.size()), event.name);
    append_bytes(out.bytes(), std::as_bytes(std::span{event.ids}));
  }
}

void write_groups(SectionWriter& out, std::span<const RecordedEvent> events) {
  std::vector<uint32_t> leaders;
  for (uint32_t index = 0; index < events.size(); index++)
    if (events[index].group_size > 1) leaders.push_back(index);
  if (leaders.empty()) return;
  out.list(leaders, [&](uint32_t index) {
    const RecordedEvent& leader = events[index];
    out(leader.group_name.empty() ? std::string{unnamed_group} : leader.group_name, index,
        static_cast<uint32_t>(leader.group_size));
  });
}

}  // namespace libprof::inline v1
