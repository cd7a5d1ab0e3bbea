#include "libprof/export/page_types.hpp"

#include "libprof/profile/keys.hpp"

namespace libprof::inline v1 {

PageTypes::PageTypes(const ProfileData& data)
    : data_(data), accesses_by_detail_(data.details.size()) {
  accesses_({types_({})});
}

uint32_t PageTypes::add(const FunctionTree::Leaf& leaf) {
  if (leaf.in_baseline || !(data_.kept & kept_types)) return 0;
  const uint32_t index = data_.contexts[leaf.cell->key.context].detail;
  const ProfileData::Detail& detail = data_.details[index];
  uint32_t& access = accesses_by_detail_[index];
  if (!access)
    access = accesses_(
        {types_({detail.type, detail.outline}), detail.offset, detail.offset + detail.size});
  return access;
}

void PageTypes::write(JsonOutput& json) const {
  json.key("accesses").object([&] {
    json.key("type").column(accesses_.items(), &Touched::type);
    json.key("offset").column(accesses_.items(), &Touched::offset);
    json.key("end").column(accesses_.items(), &Touched::end);
  });
  json.key("typeWarnings").column(data_.type_warnings);
  json.key("types").objects(types_.items(), [&](const std::pair<uint32_t, uint32_t>& type) {
    json.key("name").value(data_.strings[type.first]);
    json.key("rows").objects(data_.outlines[type.second], [&](const OutlineRow& row) {
      json.key("depth").value(row.depth);
      json.key("text").value(row.text);
      json.key("name").value(row.name);
      json.key("offset").value(row.offset);
      json.key("size").value(row.size);
      json.key("end").value(row.end);
    });
  });
}

}  // namespace libprof::inline v1
