#include <algorithm>
#include <ostream>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/data_types/place.hpp"
#include "libprof/render/profile/annotation_text.hpp"
#include "libprof/render/profile/call_graph_text.hpp"
#include "libprof/types/outline.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t place_width = 11;
constexpr size_t member_indent = 4;
constexpr size_t rule_width = 76;

class DataTypePrinter {
 public:
  DataTypePrinter(TextBuffer& out, const DataType& type, const WeightColumns& columns,
                  const AnnotationStyle& style)
      : out_(out), type_(type), columns_(columns), style_(style) {}

  void print() {
    const TypeNode& named = TypeAccess::node(type_.type);
    out_ << str_format("Annotate type: '{}' in {} ({} samples):\n", declare(named),
                       printable(type_.binary), sample_count(type_.weights));
    columns_.append_legend(out_);
    out_.fill(rule_width, '=') << '\n';
    columns_.append_heading(out_);
    out_.right("offset", place_width).right("size", place_width) << "  field\n";
    const auto opens = [&](const OutlineRow& row) {
      return style_.expand || sample_count(weights_of(row)) != 0;
    };
    for (const OutlineRow& row : outline_of(named, opens)) {
      if (row.kind == OutlineRow::Kind::member)
        member(row);
      else if (row.kind == OutlineRow::Kind::remark || style_.holes)
        remark(row.depth, row.text);
    }
    out_ << '\n';
  }

 private:
  std::vector<Weight> weights_of(const OutlineRow& row) const {
    if (row.depth == 0) return type_.weights;
    std::vector<Weight> sums(type_.weights.size());
    for (const FieldAccess& access : type_.accesses)
      if (row.overlaps(access.offset, access.size))
        for (size_t event = 0; event < std::min(sums.size(), access.weights.size()); event++)
          sums[event] += access.weights[event];
    return sums;
  }

  void member(const OutlineRow& row) {
    mark_cache_line(row.offset, row.depth);
    columns_.append(out_, weights_of(row), type_.weights);
    out_.decimal(row.offset, place_width).decimal(row.size, place_width);
    out_.fill(2 + row.depth * member_indent) << row.text << '\n';
  }

  void remark(size_t depth, std::string_view text) {
    out_.fill(columns_.width() + 2 * place_width + 2 + depth * member_indent) << text << '\n';
  }

  void mark_cache_line(uint64_t offset, size_t depth) {
    if (style_.cache_line == 0 || offset / style_.cache_line <= cache_line_) return;
    cache_line_ = offset / style_.cache_line;
    remark(depth, str_format("/* --- cache line {} (offset {}) --- */", cache_line_,
                             cache_line_ * style_.cache_line));
  }

  TextBuffer& out_;
  const DataType& type_;
  const WeightColumns& columns_;
  const AnnotationStyle& style_;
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
    // A type with the wrong number of weights is passed on, so that the printer throws for it.
    bool is_shown = type.weights.size() != events.size();
    for (size_t event = 0; event < events.size() && !is_shown; event++)
      is_shown =
          percent_of(type.weights[event].period, events[event].total.period) >= style.percent_limit;
    if (!is_shown) continue;
    style.json ? write_json(out, type, events)
               : DataTypePrinter{text, type, columns, style}.print();
  }
  if (style.json) {
    for (const auto& remainder : profile.untyped) write_json(out, remainder, events);
    return;
  }
  if (!profile.untyped.empty()) append_untyped(text, profile, columns);
  for (const Annotation::Event& event : events)
    if (event.skids) text << skid_note(event.name) << '\n';
  out << text.view();
}

}  // namespace libprof::inline v1
