#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/types/graph.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t indent_width = 4;
/// A declaration longer than this does not widen the column of comments; only its own comment moves
/// right.
constexpr size_t widest_aligned = 64;

std::string amount(uint64_t bits) {
  const auto counted = [](uint64_t count, std::string_view unit) {
    return str_format("{} {}{}", count, unit, count == 1 ? "" : "s");
  };
  if (bits % 8 == 0) return counted(bits / 8, "byte");
  return (bits > 8 ? counted(bits / 8, "byte") + " and " : "") + counted(bits % 8, "bit");
}

std::string opening(const TypeNode& node) {
  return str_format("{} {}{}{{", node.keyword, node.name, node.name.empty() ? "" : " ");
}

/// A bitfield is placed within the aligned unit of its type, as debuggers and pahole do.
std::string place_of(const Field& field) {
  if (field.role() == Field::Role::virtual_base) return "/* placed at run time */";
  if (!field.is_bitfield()) return str_format("/* {:6}    {:5} */", field.offset(), field.size());
  const uint64_t unit = std::max<uint64_t>(field.type().size(), 1);
  const uint64_t offset = field.offset() / unit * unit;
  return str_format("/* {:6}:{:<2} {:5} */", offset, field.bit_offset() - offset * 8, unit);
}

class LayoutPrinter {
 public:
  LayoutPrinter(const TypeNode& root, const LayoutOptions& options)
      : options_(options), walk_(root) {}

  void definition(const TypeNode& type) {
    const TypeNode& node = resolve(type);
    const bool has_body = has_fields(node) || node.kind == TypeKind::enumeration;
    if (type.kind == TypeKind::alias)
      add(0, "typedef " + declare(*type.target, type.name) + ";",
          has_body ? "" : str_format("/* {} */", amount(size_of(node) * 8)));
    else if (!has_body)
      add(0, declare(type) + ";", str_format("/* {} */", amount(size_of(node) * 8)));
    if (node.is_declaration) {
      add(0, declare(node) + ";", "/* declared, but not defined here */");
    } else if (has_body) {
      add(0, opening(node), has_fields(node) ? "/* offset     size */" : "");
      for (const NamedValue& each : node.enumerators)
        add(1, node.is_signed
                   ? str_format("{} = {},", each.name, each.value)
                   : str_format("{} = {},", each.name, static_cast<uint64_t>(each.value)));
      members(node, 0, 1);
      summary(node);
      add(0, "};");
    }
  }

  std::string text() const {
    size_t width = 0;
    for (const Line& line : lines_)
      if (!line.comment.empty() && line.code.size() <= widest_aligned)
        width = std::max(width, line.code.size());
    std::string out;
    for (const Line& line : lines_)
      line.comment.empty() ? str_append(out, "{}\n", line.code)
                           : str_append(out, "{:{}}  {}\n", line.code, width, line.comment);
    return out;
  }

 private:
  struct Line {
    std::string code;
    std::string comment;
  };

  void add(size_t depth, std::string_view code, std::string comment = {}) {
    walk_.step(4 + (depth * indent_width + code.size()) / 16);
    lines_.push_back({std::string(depth * indent_width, ' ').append(code), std::move(comment)});
  }

  void mark_cache_line(uint64_t offset, size_t depth) {
    if (options_.cache_line == 0 || offset / options_.cache_line <= cache_line_) return;
    cache_line_ = offset / options_.cache_line;
    const uint64_t ago = offset % options_.cache_line;
    add(depth, str_format("/* --- cache line {} (offset {}){} --- */", cache_line_, offset - ago,
                          ago ? " began " + amount(ago * 8) + " ago" : ""));
  }

  void members(const TypeNode& holder, uint64_t start, size_t depth) {
    const TypeWalk::Level level{walk_};
    const std::vector<Hole> holes = holes_of(holder);
    auto hole = holes.begin();
    const uint64_t first_line = cache_line_;
    for (size_t index = 0; index < holder.members.size(); ++index) {
      const Field field = TypeAccess::member(holder, index, start);
      if (hole != holes.end() && !hole->trailing && start + hole->bit_offset < field.bit_offset())
        add(depth, str_format("/* hole: {} */", amount(hole++->bit_size)));
      if (holder.kind == TypeKind::union_type) cache_line_ = first_line;
      mark_cache_line(field.offset(), depth);
      member(field, depth);
    }
    if (hole != holes.end()) add(depth, str_format("/* padding: {} */", amount(hole->bit_size)));
  }

  void member(const Field& field, size_t depth) {
    const TypeNode& type = TypeAccess::node(field.type());
    const bool is_virtual = field.role() == Field::Role::virtual_base;
    const std::string prefix = is_virtual                          ? "/* virtual base */ "
                               : field.role() == Field::Role::base ? "/* base */ "
                                                                   : "";
    const TypeNode& node = resolve(type);
    if (has_fields(node) && !node.is_declaration && !is_virtual &&
        (options_.expand || (&node == &type && node.name.empty()))) {
      add(depth, prefix + opening(node));
      members(node, field.bit_offset(), depth + 1);
      add(depth, str_format("}}{}{};", field.name().empty() ? "" : " ", field.name()),
          place_of(field));
      return;
    }
    const std::string width = field.is_bitfield() ? str_format(":{}", field.bit_size()) : "";
    add(depth, prefix + declare(type, field.name()) + width + ";", place_of(field));
  }

  void summary(const TypeNode& node) {
    std::string text = str_format("/* size: {}", node.size);
    if (has_fields(node)) {
      if (const uint64_t line = options_.cache_line)
        str_append(text, ", cache lines: {}", node.size / line + (node.size % line != 0));
      str_append(text, ", members: {}", node.members.size());
      uint64_t count = 0;
      uint64_t bits = 0;
      for (const Hole& hole : holes_of(node))
        if (!hole.trailing) {
          ++count;
          bits += hole.bit_size;
        }
      if (count) str_append(text, ", holes: {} ({})", count, amount(bits));
    }
    add(1, text + " */");
  }

  const LayoutOptions& options_;
  TypeWalk walk_;
  uint64_t cache_line_ = 0;
  std::vector<Line> lines_;
};

}  // namespace

std::string Type::layout(const LayoutOptions& options) const {
  LayoutPrinter printer{*node_, options};
  printer.definition(*node_);
  return printer.text();
}

}  // namespace libprof::inline v1
