#include <algorithm>

#include "libprof/annotation/annotation_state.hpp"
#include "libprof/base/text.hpp"
#include "libprof/types/spelling.hpp"

namespace libprof::inline v1 {
namespace {

/// Picks the types that the user named.
class TypeChoice {
 public:
  explicit TypeChoice(std::string_view name) : name_(trim(name)) {
    for (const std::string_view keyword : {"struct ", "class ", "union ", "enum "})
      if (name_.starts_with(keyword)) name_ = trim(name_.substr(keyword.size()));
  }

  /// The same bytes, as a part of the outermost such type that holds them.
  std::optional<Access> within(const Access& access) {
    std::optional<Access> found;
    find_enclosing(*access.shape, static_cast<int64_t>(access.offset),
                   [&](const Shape& shape, uint64_t at) {
                     if ((&shape != access.shape && !shape.has_parts()) || !matches(shape))
                       return false;
                     found = {&shape, at, access.size, access.is_indexed};
                     return true;
                   });
    return found;
  }

  /// From now on, the name may also be a typedef's, which takes a search.
  void admit_typedefs() {
    admits_typedefs_ = true;
    known_.clear();
  }

 private:
  bool matches(const Shape& shape) {
    auto [known, is_new] = known_.insert(reinterpret_cast<uintptr_t>(&shape));
    if (is_new) known = is_spelled(shape) || (admits_typedefs_ && is_renamed(shape));
    return known;
  }

  /// Scopes and template arguments may be left out.
  bool is_spelled(const Shape& shape) const {
    const std::string wanted = comparable_name(name_);
    const std::string whole =
        comparable_name(shape.named().name.empty() ? declare(shape.named()) : shape.named().name);
    std::string stem;
    int depth = 0;
    for (const char letter : whole) {
      depth += letter == '<';
      if (depth == 0) stem += letter;
      depth -= letter == '>';
    }
    return whole == wanted || whole.ends_with("::" + wanted) || stem == wanted ||
           stem.ends_with("::" + wanted);
  }

  bool is_renamed(const Shape& shape) {
    TypeGraph* graph = shape.node().graph;
    if (!graph || !shape.has_parts()) return false;
    auto [meant, is_new] = typedefs_.insert(reinterpret_cast<uintptr_t>(graph));
    if (is_new)
      if (const auto found = graph->find(NameSpace::plain, name_)) meant = &resolve(**found);
    return meant && !meant->name.empty() && meant->name == shape.node().name;
  }

  std::string_view name_;
  bool admits_typedefs_ = false;
  FlatMap<uint64_t, bool> known_;
  FlatMap<uint64_t, const TypeNode*> typedefs_;
};

class DataTypeSums {
 public:
  explicit DataTypeSums(size_t events) : none_(events) {}

  void add(const Access& access, std::string_view binary, size_t event, Weight weight) {
    if (!access.shape) {
      untyped_.try_emplace(access.reason, none_).first->second[event] += weight;
      return;
    }
    // Each compilation unit has its own copies of pointer types, so these are matched by name.
    const bool by_name = access.shape->kind() == Shape::Kind::pointer;
    Sums& sums = types_[{binary, declare(access.shape->named()), by_name ? nullptr : access.shape}];
    if (sums.type.weights.empty())
      sums.type = {TypeAccess::type(access.shape->named()), std::string{binary}, none_};
    sums.type.weights[event] += weight;
    const auto [field, is_new] =
        sums.fields.try_emplace({access.offset, access.size, access.is_indexed});
    if (is_new) field->second = {access.offset, access.size, access.path(), none_};
    field->second.weights[event] += weight;
  }

  DataTypeProfile take() {
    DataTypeProfile profile;
    for (auto& [key, sums] : types_) {
      for (auto& [place, field] : sums.fields) sums.type.accesses.push_back(std::move(field));
      profile.types.push_back(std::move(sums.type));
    }
    for (auto& [reason, weights] : untyped_)
      profile.untyped.push_back({reason, std::move(weights)});
    const auto heavier = [](const auto& a, const auto& b) {
      return weighs_more(a.weights, b.weights);
    };
    std::stable_sort(profile.types.begin(), profile.types.end(), heavier);
    std::stable_sort(profile.untyped.begin(), profile.untyped.end(), heavier);
    return profile;
  }

 private:
  struct Sums {
    DataType type;
    std::map<std::tuple<uint64_t, uint64_t, bool>, FieldAccess> fields;
  };

  std::vector<Weight> none_;
  std::map<std::tuple<std::string_view, std::string, const Shape*>, Sums> types_;
  std::map<UntypedReason, std::vector<Weight>> untyped_;
};

}  // namespace

DataTypeProfile Annotation::State::data_types(std::string_view name) {
  std::vector<Hit> hits;
  for (const Spot& spot : spots_)
    hits.push_back(hit_at(*spot.frame, spot.skid, spot.weight.samples));
  const std::vector<Access> accesses = analyser_.attribute(hits);

  TypeChoice choice{name};
  const bool chooses = !trim(name).empty();
  if (chooses && std::none_of(accesses.begin(), accesses.end(), [&](const Access& access) {
        return access.shape && choice.within(access);
      }))
    choice.admit_typedefs();
  DataTypeSums sums{events_.size()};
  for (size_t index = 0; index < spots_.size(); index++) {
    const Spot& spot = spots_[index];
    const Access& access = accesses[index];
    if (const auto chosen = chooses && access.shape ? choice.within(access) : access)
      sums.add(*chosen, spot.frame->binary(), spot.event, spot.weight);
  }
  return sums.take();
}

}  // namespace libprof::inline v1
