#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/types/graph.hpp"

namespace libprof::inline v1 {
namespace {

using Role = Field::Role;
using Parent = std::shared_ptr<const Field>;

const TypeNode& resolved_node(const Field& field) {
  return resolve(TypeAccess::node(field.type()));
}
uint64_t start_of(const Parent& parent) { return parent ? parent->bit_offset() : 0; }

/// Finds the innermost fields that overlap a range of bits.
class OverlapSearch {
 public:
  OverlapSearch(const TypeNode& root, uint64_t begin, uint64_t end)
      : walk_(root), begin_(begin), end_(end) {
    descend(root, nullptr, true);
  }
  std::vector<Field> take() { return std::move(found_); }

 private:
  /// `last`: nothing follows it in the object, so a flexible array may go on.
  void descend(const TypeNode& node, const Parent& parent, bool last) {
    const TypeWalk::Level level{walk_};
    const uint64_t start = start_of(parent);
    if (node.kind == TypeKind::array) {
      const uint64_t stride = size_of(*node.target) * 8;
      if (stride == 0) return;
      const uint64_t count = node.size == 0 && last ? UINT64_MAX : node.size;
      for (uint64_t index = begin_ > start ? (begin_ - start) / stride : 0;
           index < count && start + index * stride < end_; ++index)
        visit(TypeAccess::element(node, index, start, parent), false);
      return;
    }
    for (size_t index = 0; index < node.members.size(); ++index) {
      walk_.step();
      const TypeMember& member = node.members[index];
      if (member.role == Role::virtual_base || start + member.bit_offset >= end_) break;
      const bool ends =
          last && (node.kind == TypeKind::union_type || index + 1 == node.members.size());
      if (ends || start + member.bit_offset + bit_size_of(node, index) > begin_)
        visit(TypeAccess::member(node, index, start, parent), ends);
    }
  }

  void visit(Field field, bool last) {
    walk_.step();
    const TypeNode& node = resolved_node(field);
    if (node.kind == TypeKind::array || (has_fields(node) && !node.is_declaration))
      descend(node, std::make_shared<Field>(std::move(field)), last);
    else if (field.bit_size() && field.bit_offset() + field.bit_size() > begin_)
      found_.push_back(std::move(field));
  }

  TypeWalk walk_;
  uint64_t begin_;
  uint64_t end_;
  std::vector<Field> found_;
};

/// A class's own members hide those of its bases.
std::optional<Field> member_named(const TypeNode& holder, std::string_view name,
                                  const Parent& parent, TypeWalk& walk) {
  const TypeWalk::Level level{walk};
  if (!has_fields(holder) || name.empty()) return std::nullopt;
  walk.step(holder.members.size());
  for (size_t index = 0; index < holder.members.size(); ++index)
    if (holder.members[index].name == name)
      return TypeAccess::member(holder, index, start_of(parent), parent);
  for (const Role role : {Role::member, Role::base})
    for (size_t index = 0; index < holder.members.size(); ++index) {
      if (!holder.members[index].name.empty() || holder.members[index].role != role) continue;
      const auto inner =
          std::make_shared<Field>(TypeAccess::member(holder, index, start_of(parent), parent));
      if (auto found = member_named(resolved_node(*inner), name, inner, walk)) return found;
    }
  return std::nullopt;
}

std::optional<Field> element_named(const TypeNode& array, std::string_view digits,
                                   const Parent& parent) {
  const auto index = parse_integer<uint64_t>(trim(digits));
  if (array.kind != TypeKind::array || !index) return std::nullopt;
  const uint64_t most = most_type_size / std::max<uint64_t>(size_of(*array.target), 1);
  if (*index >= (array.size ? std::min(array.size, most) : most)) return std::nullopt;
  return TypeAccess::element(array, *index, start_of(parent), parent);
}

}  // namespace

uint64_t bit_size_of(const TypeNode& holder, size_t index) {
  const TypeMember& member = holder.members[index];
  if (member.role == Role::virtual_base) return 0;
  if (member.bit_size) return member.bit_size;
  const TypeNode& type = resolve(*member.type);
  if (!type.is_declaration) return size_of(type) * 8;
  const bool followed = holder.kind == TypeKind::structure && index + 1 < holder.members.size() &&
                        holder.members[index + 1].role != Role::virtual_base;
  const uint64_t end = followed ? holder.members[index + 1].bit_offset : holder.size * 8;
  return end - std::min(end, member.bit_offset);
}

std::vector<Hole> holes_of(const TypeNode& holder) {
  std::vector<Hole> holes;
  if (!has_fields(holder)) return holes;
  uint64_t used = 0;
  for (size_t index = 0; index < holder.members.size(); ++index) {
    const TypeMember& member = holder.members[index];
    if (member.role == Role::virtual_base) return holes;
    if (member.bit_offset > used) holes.push_back({used, member.bit_offset - used});
    used = std::max(used, member.bit_offset + bit_size_of(holder, index));
  }
  // The space after the last member may hold an inherited virtual base, and is then not padding.
  TypeWalk walk{holder};
  const auto inherits_virtually = [&](const auto& self, const TypeNode& node) -> bool {
    const TypeWalk::Level level{walk};
    walk.step(node.members.size());
    return std::any_of(node.members.begin(), node.members.end(), [&](const TypeMember& member) {
      return member.role == Role::virtual_base ||
             (member.role == Role::base && self(self, resolve(*member.type)));
    });
  };
  if (holder.size * 8 > used && !inherits_virtually(inherits_virtually, holder))
    holes.push_back({used, holder.size * 8 - used, true});
  return holes;
}

Field TypeAccess::member(const TypeNode& holder, size_t index, uint64_t start, Parent parent) {
  const TypeMember& member = holder.members[index];
  Field field;
  field.type_ = type(*member.type);
  field.parent_ = std::move(parent);
  field.name_ = member.name;
  field.index_ = index;
  field.bit_offset_ = start + member.bit_offset;
  field.bit_size_ = bit_size_of(holder, index);
  field.role_ = member.role;
  field.is_bitfield_ = member.bit_size != 0;
  return field;
}

Field TypeAccess::element(const TypeNode& array, uint64_t index, uint64_t start, Parent parent) {
  Field field;
  field.type_ = type(*array.target);
  field.parent_ = std::move(parent);
  field.index_ = index;
  field.bit_size_ = size_of(*array.target) * 8;
  field.bit_offset_ = start + index * field.bit_size_;
  field.role_ = Role::element;
  return field;
}

std::string Field::path() const {
  std::string text = parent_ ? parent_->path() : "";
  if (role_ == Role::element)
    str_append(text, "[{}]", index_);
  else if (!name_.empty())
    str_append(text, "{}{}", text.empty() ? "" : ".", name_);
  return text;
}

std::optional<uint64_t> Field::read(Bytes object) const {
  return read_bits(object, bit_offset_, bit_size_, type_.is_signed());
}

std::vector<Field> Type::fields() const {
  std::vector<Field> fields;
  if (const TypeNode& node = resolve(*node_); has_fields(node))
    for (size_t index = 0; index < node.members.size(); ++index)
      fields.push_back(TypeAccess::member(node, index));
  return fields;
}

std::optional<Field> Type::find_field(std::string_view path) const {
  TypeWalk walk{*node_};
  std::optional<Field> field;
  for (unsigned depth = 0; !path.empty(); ++depth) {
    if (depth == TypeWalk::most_depth) return std::nullopt;
    const Parent parent = field ? std::make_shared<Field>(*field) : nullptr;
    const TypeNode& holder = field ? resolved_node(*field) : resolve(*node_);
    size_t end = 0;
    if (path.front() == '[') {
      end = path.find(']');
      if (end == std::string_view::npos) return std::nullopt;
      field = element_named(holder, path.substr(1, end++ - 1), parent);
    } else {
      if (field && path.front() != '.') return std::nullopt;
      if (field) path.remove_prefix(1);
      end = std::min(path.find_first_of(".["), path.size());
      field = member_named(holder, trim(path.substr(0, end)), parent, walk);
    }
    if (!field) break;
    path.remove_prefix(end);
  }
  return field;
}

Field Type::field(std::string_view path) const {
  if (auto found = find_field(path)) return *found;
  std::vector<std::string> names;
  for (const TypeMember& member : resolve(*node_).members) names.emplace_back(member.name);
  const std::string near = join(near_matches(path, names), ", ");
  fail(std::errc::invalid_argument, "{} has no field '{}'{}", name(), printable(path),
       near.empty() ? "" : "; did you mean " + near + "?");
}

std::vector<Field> Type::fields_at(uint64_t offset, uint64_t size) const {
  const TypeNode& node = resolve(*node_);
  if (size == 0 || offset >= most_type_size || !(has_fields(node) || node.kind == Kind::array))
    return {};
  return OverlapSearch{node, offset * 8, (offset + std::min(size, most_type_size)) * 8}.take();
}

std::vector<Hole> Type::holes() const { return holes_of(resolve(*node_)); }

std::vector<CacheLineBoundary> Type::cache_line_boundaries(uint64_t line_size) const {
  if (line_size == 0) fail(std::errc::invalid_argument, "a cache line cannot have 0 bytes");
  const uint64_t count = (std::max<uint64_t>(size(), 1) - 1) / line_size;
  TypeWalk walk{*node_};
  walk.step(count);
  std::vector<CacheLineBoundary> boundaries(count);
  for (size_t index = 0; index < count; ++index) boundaries[index].offset = (index + 1) * line_size;
  size_t next = 0;
  for (const Field& field : fields())
    for (next = std::max(next, field.offset() / line_size);
         next < count && boundaries[next].offset < field.offset() + field.size(); ++next)
      boundaries[next].split_field = field.index();
  return boundaries;
}

}  // namespace libprof::inline v1
