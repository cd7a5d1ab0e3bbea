#include "libprof/types/outline.hpp"

#include "libprof/base/format.hpp"
#include "libprof/types/graph.hpp"

namespace libprof::inline v1 {
namespace {

class Outliner {
 public:
  Outliner(const TypeNode& named, const std::function<bool(const OutlineRow&)>& opens)
      : named_(named), opens_(opens), walk_(named) {}

  Outline make() && {
    const TypeNode& node = resolve(named_);
    add({OutlineRow::Kind::member, 0, declare(named_) + (has_fields(node) ? " {" : ";"), "", 0,
         size_of(node), UINT64_MAX});
    if (has_fields(node)) members(node, 0, 1);
    return std::move(rows_);
  }

 private:
  void add(OutlineRow row) {
    walk_.step(row.text.size() / 16);
    rows_.push_back(std::move(row));
  }

  void mark_hole(const Hole& hole, size_t depth) {
    const uint64_t count = hole.bit_size % 8 ? hole.bit_size : hole.bit_size / 8;
    add({OutlineRow::Kind::hole, depth,
         str_format("/* {}: {} {}{} */", hole.trailing ? "padding" : "hole", count,
                    hole.bit_size % 8 ? "bit" : "byte", count == 1 ? "" : "s")});
  }

  void members(const TypeNode& holder, uint64_t start, size_t depth) {
    const TypeWalk::Level level{walk_};
    const std::vector<Hole> holes = holes_of(holder);
    auto hole = holes.begin();
    for (size_t index = 0; index < holder.members.size(); index++) {
      const Field field = TypeAccess::member(holder, index, start);
      if (hole != holes.end() && !hole->trailing && start + hole->bit_offset < field.bit_offset())
        mark_hole(*hole++, depth);
      member(field, depth, depth == 1 && index + 1 == holder.members.size());
    }
    if (hole != holes.end()) mark_hole(*hole, depth);
    add({OutlineRow::Kind::remark, depth - 1, "};"});
  }

  void member(const Field& field, size_t depth, bool is_last) {
    const TypeNode& type = TypeAccess::node(field.type());
    const TypeNode& node = resolve(type);
    if (field.role() == Field::Role::virtual_base)
      return add({OutlineRow::Kind::remark, depth, "/* virtual base */ " + declare(type) + ";"});
    const bool is_base = field.role() == Field::Role::base;
    if (is_base && node.size <= 1 && !node.is_declaration && holes_of(node).size() == 1)
      return;  // empty

    OutlineRow row{OutlineRow::Kind::member,
                   depth,
                   is_base ? "/* base */ " : "",
                   std::string{field.name()},
                   field.offset(),
                   field.size(),
                   is_last && field.size() == 0 ? UINT64_MAX : field.offset() + field.size()};
    const bool is_unnamed = has_fields(type) && type.name.empty();
    const bool opens = has_fields(node) && !node.members.empty() && (is_unnamed || opens_(row));
    if (opens && is_unnamed)
      str_append(row.text, "{}{}{}", type.keyword, field.name().empty() ? "" : " ", field.name());
    else
      row.text += declare(type, field.name());
    if (field.is_bitfield()) str_append(row.text, ":{}", field.bit_size());
    row.text += opens ? " {" : ";";
    add(std::move(row));
    if (opens) members(node, field.bit_offset(), depth + 1);
  }

  const TypeNode& named_;
  const std::function<bool(const OutlineRow&)>& opens_;
  TypeWalk walk_;
  Outline rows_;
};

}  // namespace

Outline outline_of(const TypeNode& named, const std::function<bool(const OutlineRow&)>& opens) {
  return Outliner{named, opens}.make();
}

}  // namespace libprof::inline v1
