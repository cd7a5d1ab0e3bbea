#include <algorithm>
#include <ostream>

#include "libprof/access/place.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/render/annotation_text.hpp"
#include "libprof/render/call_graph_text.hpp"

namespace libprof::inline v0 {
namespace {

constexpr size_t place_width = 11;
constexpr size_t member_indent = 4;
constexpr size_t rule_width = 76;

class DataTypePrinter {
 public:
  DataTypePrinter(TextBuffer& out, const DataType& type, const WeightColumns& columns,
                  const AnnotationStyle& style)
      : out_(out),
        type_(type),
        columns_(columns),
        style_(style),
        walk_(TypeAccess::node(type.type)) {}

  void print() {
    const TypeNode& named = TypeAccess::node(type_.type);
    const TypeNode& node = resolve(named);
    out_ << str_format("Annotate type: '{}' in {} ({} samples):\n", declare(named),
                       printable(type_.binary), sample_count(type_.weights));
    columns_.append_legend(out_);
    out_.fill(rule_width, '=') << '\n';
    columns_.append_heading(out_);
    out_.right("offset", place_width).right("size", place_width) << "  field\n";
    row(type_.weights, 0, size_of(node), 0, declare(named) + (has_fields(node) ? " {" : ";"));
    if (has_fields(node)) members(node, 0, 1);
    out_ << '\n';
  }

 private:
  std::vector<Weight> weights_of(const Field& field, bool is_last) const {
    // A flexible array has no size, but its first element has accesses.
    const uint64_t end = is_last && field.size() == 0 ? UINT64_MAX : field.offset() + field.size();
    std::vector<Weight> sums(type_.weights.size());
    for (const FieldAccess& access : type_.accesses)
      if (std::max(access.offset, field.offset()) < std::min(access.offset + access.size, end))
        for (size_t event = 0; event < std::min(sums.size(), access.weights.size()); event++)
          sums[event] += access.weights[event];
    return sums;
  }

  void row(std::span<const Weight> weights, uint64_t offset, uint64_t size, size_t depth,
           std::string_view text) {
    walk_.step(text.size() / 16);
    columns_.append(out_, weights, type_.weights);
    out_.decimal(offset, place_width).decimal(size, place_width).fill(2 + depth * member_indent)
        << text << '\n';
  }

  void remark(size_t depth, std::string_view text) {
    out_.fill(columns_.width() + 2 * place_width + 2 + depth * member_indent) << text << '\n';
  }

  void mark_hole(const Hole& hole, size_t depth) {
    const uint64_t count = hole.bit_size % 8 ? hole.bit_size : hole.bit_size / 8;
    remark(depth, str_format("/* {}: {} {}{} */", hole.trailing ? "padding" : "hole", count,
                             hole.bit_size % 8 ? "bit" : "byte", count == 1 ? "" : "s"));
  }

  void mark_cache_line(uint64_t offset, size_t depth) {
    if (style_.cache_line == 0 || offset / style_.cache_line <= cache_line_) return;
    cache_line_ = offset / style_.cache_line;
    remark(depth, str_format("/* --- cache line {} (offset {}) --- */", cache_line_,
                             cache_line_ * style_.cache_line));
  }

  void members(const TypeNode& holder, uint64_t start, size_t depth) {
    const TypeWalk::Level level{walk_};
    const std::vector<Hole> holes = style_.holes ? holes_of(holder) : std::vector<Hole>{};
    auto hole = holes.begin();
    for (size_t index = 0; index < holder.members.size(); index++) {
      const Field field = TypeAccess::member(holder, index, start);
      if (hole != holes.end() && !hole->trailing && start + hole->bit_offset < field.bit_offset())
        mark_hole(*hole++, depth);
      mark_cache_line(field.offset(), depth);
      member(field, depth, depth == 1 && index + 1 == holder.members.size());
    }
    if (hole != holes.end()) mark_hole(*hole, depth);
    remark(depth - 1, "};");
  }

  void member(const Field& field, size_t depth, bool is_last) {
    const TypeNode& type = TypeAccess::node(field.type());
    const TypeNode& node = resolve(type);
    if (field.role() == Field::Role::virtual_base)
      return remark(depth, "/* virtual base */ " + declare(type) + ";");
    const bool is_base = field.role() == Field::Role::base;
    if (is_base && node.size <= 1 && !node.is_declaration && holes_of(node).size() == 1)
      return;  // empty

    const std::vector<Weight> weights = weights_of(field, is_last);
    const bool is_unnamed = has_fields(type) && type.name.empty();
    const bool opens = has_fields(node) && !node.members.empty() &&
                       (is_unnamed || style_.expand || sample_count(weights) != 0);
    std::string text = is_base ? "/* base */ " : "";
    if (opens && is_unnamed)
      str_append(text, "{}{}{}", type.keyword, field.name().empty() ? "" : " ", field.name());
    else
      text += declare(type, field.name());
    if (field.is_bitfield()) str_append(text, ":{}", field.bit_size());
    row(weights, field.offset(), field.size(), depth, text + (opens ? " {" : ";"));
    if (opens) members(node, field.bit_offset(), depth + 1);
  }

  TextBuffer& out_;
  const DataType& type_;
  const WeightColumns& columns_;
  const AnnotationStyle& style_;
  TypeWalk walk_;
  uint64_t cache_line_ = 0;
};

void append_untyped(TextBuffer& out, const DataTypeProfile& profile, const WeightColumns& columns) {
  uint64_t samples = 0;
  for (const auto& remainder : profile.untyped) samples += sample_count(remainder.weights);
  out << str_format("Without a type ({} of {} samples):\n", samples,
                    sample_count(columns.totals()));
  out.fill(rule_width, '=') << '\n';
  columns.append_heading(out);
  out << "  reason\n";
  for (const auto& [reason, weights] : profile.untyped) {
    const std::string_view name = untyped_name(reason);
    columns.append(out, weights, columns.totals());
    out << "  " << name.substr(1, name.size() - 2) << '\n';
  }
  out << '\n';
}

}  // namespace

void write_data_types(std::ostream& out, const DataTypeProfile& profile,
                      std::span<const Annotation::Event> events, const AnnotationStyle& style) {
  const WeightColumns columns{events, style};
  TextBuffer text;
  for (const DataType& type : profile.types) {
    bool is_shown = type.weights.size() != events.size();  // and then refused
    for (size_t event = 0; event < events.size() && !is_shown; event++)
      is_shown =
          percent_of(type.weights[event].period, events[event].total.period) >= style.percent_limit;
    if (is_shown) DataTypePrinter{text, type, columns, style}.print();
  }
  if (!profile.untyped.empty()) append_untyped(text, profile, columns);
  for (const Annotation::Event& event : events)
    if (event.skids) text << skid_note(event.name) << '\n';
  out << text.view();
}

}  // namespace libprof::inline v0
