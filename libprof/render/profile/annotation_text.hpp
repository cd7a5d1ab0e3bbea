#pragma once

#include <libprof/annotation.hpp>

#include "libprof/base/text_buffer.hpp"

namespace libprof::inline v1 {

/// The first columns of an annotation, one for each event.
class WeightColumns {
 public:
  WeightColumns(std::span<const Annotation::Event> events, const AnnotationStyle& style);

  size_t width() const { return column_width_ * events_.size(); }
  /// The events' totals.
  std::span<const Weight> totals() const { return totals_; }

  /// With several events, a line for each.
  void append_legend(TextBuffer& out) const;
  void append_heading(TextBuffer& out) const;
  /// `whole` is the type's or the function's. Throws unless both have a weight for each event.
  void append(TextBuffer& out, std::span<const Weight> part, std::span<const Weight> whole) const;

 private:
  std::span<const Annotation::Event> events_;
  const AnnotationStyle& style_;
  size_t column_width_;
  std::vector<Weight> totals_;
};

uint64_t sample_count(std::span<const Weight> weights);

// For `AnnotationStyle::json`.
void write_json(std::ostream& out, const DataType& type, std::span<const Annotation::Event> events);
void write_json(std::ostream& out, const DataTypeProfile::Remainder& remainder,
                std::span<const Annotation::Event> events);
void write_json(std::ostream& out, const AnnotatedFunction& function,
                std::span<const Annotation::Event> events);

}  // namespace libprof::inline v1
