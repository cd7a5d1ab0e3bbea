#include <ostream>

#include "libprof/base/json.hpp"
#include "libprof/data_types/place.hpp"
#include "libprof/render/profile/annotation_text.hpp"

namespace libprof::inline v1 {
namespace {

/// A line for each event, of which `describe` writes the first members.
template <class Describe>
void write_weights(std::ostream& out, std::span<const Weight> weights,
                   std::span<const Annotation::Event> events, Describe&& describe) {
  JsonWriter json{out};
  for (size_t event = 0; event < std::min(weights.size(), events.size()); event++)
    json.line([&] {
      describe(json);
      json.member("event", events[event].name).member("samples", weights[event].samples);
      json.member("period", weights[event].period);
    });
}

}  // namespace

void write_json(std::ostream& out, const DataType& type,
                std::span<const Annotation::Event> events) {
  for (const FieldAccess& access : type.accesses)
    write_weights(out, access.weights, events, [&](auto& json) {
      json.member("type", type.type.name()).member("dso", type.binary).member("field", access.path);
      json.member("offset", access.offset).member("size", access.size);
    });
}

void write_json(std::ostream& out, const DataTypeProfile::Remainder& remainder,
                std::span<const Annotation::Event> events) {
  const std::string_view name = untyped_name(remainder.reason);
  write_weights(out, remainder.weights, events,
                [&](auto& json) { json.member("untyped", name.substr(1, name.size() - 2)); });
}

void write_json(std::ostream& out, const AnnotatedFunction& function,
                std::span<const Annotation::Event> events) {
  if (!function.problem.empty())
    write_weights(out, function.weights, events, [&](auto& json) {
      json.member("sym", function.name)
          .member("dso", function.binary)
          .member("problem", function.problem);
    });
  for (const AnnotatedInstruction& each : function.instructions)
    write_weights(out, each.weights, events, [&](auto& json) {
      json.member("sym", function.name).member("dso", function.binary);
      json.key("address").address(each.address);
      json.member("instruction", each.text);
      if (each.line) json.member("file", each.file).member("line", each.line);
      if (!each.data.empty()) json.member("data", each.data);
    });
}

}  // namespace libprof::inline v1
