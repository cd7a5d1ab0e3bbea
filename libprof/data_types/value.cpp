#include "libprof/data_types/value.hpp"

#include <numeric>

namespace libprof::inline v1 {
namespace {

using Base = Value::Base;

constexpr Value conflicting{.base = Base::conflict};
constexpr uint64_t most_stride = uint64_t{1} << 40;

// The program's arithmetic wraps.
int64_t wrapping_sum(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }
int64_t wrapping_product(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }
int64_t wrapping_difference(uint64_t a, uint64_t b) { return static_cast<int64_t>(a - b); }
uint64_t magnitude(int64_t number) { return number < 0 ? -static_cast<uint64_t>(number) : number; }

int64_t common_stride(int64_t a, int64_t b, int64_t c = 0) {
  const uint64_t stride = std::gcd(std::gcd(magnitude(a), magnitude(b)), magnitude(c));
  return stride > most_stride ? 1 : static_cast<int64_t>(stride);
}

int64_t remainder_of(int64_t number, uint64_t divisor) {
  const int64_t rest = number % static_cast<int64_t>(divisor);
  return rest < 0 ? rest + static_cast<int64_t>(divisor) : rest;
}

/// `i - 1` is just another index: its offset says nothing of the field.
Value without_whole_steps(Value number) {
  if (number.stride == 0 || number.in_array) return number;
  const int64_t offset = remainder_of(number.offset, magnitude(number.stride));
  if (offset != number.offset) number.origin = 0;
  number.offset = offset;
  return number;
}

/// A pointer into an array that is a member, without the object around the array.
Value as_element(Value pointer) {
  find_enclosing(*pointer.shape, pointer.offset, [&](const Shape& inner, uint64_t at) {
    if (inner.kind() != Shape::Kind::array) return false;
    pointer.shape = &inner;
    pointer.offset = static_cast<int64_t>(at);
    return true;
  });
  return normalised(pointer);
}

/// Joins two control-flow paths, of which one brings `pointer` and the other a number.
Value joined_with_number(Value pointer, const Value& number) {
  if (number.is_constant() && number.offset == 0) return pointer;
  if (pointer.is_object() && pointer.stride != 0) pointer = as_element(pointer);
  // The register holds the same source variable on both paths, but only that variable's own type is
  // sure to hold, not the type of an object around it.
  if (!pointer.is_object() || (pointer.offset != 0 && !pointer.in_array)) return conflicting;
  pointer.is_weak = true;
  return pointer;
}

Value virtual_base_of(const Value& object, const Value& distance) {
  if (object.stride != 0 || distance.stride != 0 ||
      !holds_at(*object.shape, object.offset, *distance.node))
    return conflicting;
  return Value::pointer_to(distance.shape, distance.offset);
}

/// Both in terms of the outermost object that each is in.
bool reduce_to_common_object(Value& a, Value& b) {
  const Value outer = a;
  return find_enclosing(*outer.shape, outer.offset, [&](const Shape& inner, uint64_t at) {
    const auto offset = static_cast<int64_t>(at);
    // Two structs that merely start with an int have nothing in common.
    const bool is_trivial =
        inner.has_parts() ? inner.size() <= 1 : !outer.shape->is_scalar() && !b.shape->is_scalar();
    if (is_trivial || inner.kind() == Shape::Kind::array ||
        !holds_at(*b.shape, b.offset - offset, inner))
      return false;
    for (Value* each : {&a, &b}) {
      if (each->shape != &inner) each->in_array = false;
      each->shape = &inner;
      each->offset = offset;
    }
    return true;
  });
}

}  // namespace

Value Value::pointer_to(const Shape* shape, int64_t offset) {
  if (!shape) return {};
  return normalised({.base = Base::object, .shape = shape, .offset = offset, .stride = 0});
}

Value Value::held_by(const Shape* type) {
  return type && type->kind() == Shape::Kind::pointer ? pointer_to(type->target()) : Value{};
}

Value normalised(Value value) {
  if (!value.is_object()) return value;
  while (value.shape->kind() == Shape::Kind::array && value.shape->target()) {
    value.shape = value.shape->target();
    value.in_array = true;
  }
  if (value.node && value.shape->has_parts() && holds_at(*value.node, 0, *value.shape))
    value.shape = value.node;
  const auto size = static_cast<int64_t>(value.shape->size());
  if (size == 0 || value.shape->is_open_ended()) return value;
  if (value.stride != 0 && value.stride % size == 0) {
    value.in_array = true;
    value.stride = 0;
  }
  value.in_array |= value.shape->is_scalar();
  if (value.in_array) value.offset = remainder_of(value.offset, size);
  return value;
}

Value operator+(const Value& a, const Value& b) {
  if (a.is_object() && b.base == Base::distance) return virtual_base_of(a, b);
  if (b.is_object() && a.base == Base::distance) return virtual_base_of(b, a);
  if (!a.is_number() && !b.is_number()) return conflicting;
  if (!b.is_number() || (a.is_constant() && !b.is_constant())) return b + a;
  if (a.base == Base::conflict) return conflicting;
  Value sum = a;
  sum.offset = wrapping_sum(a.offset, b.offset);
  if (a.is_number() && a.origin && a.origin == b.origin) {
    sum.stride = wrapping_sum(a.stride, b.stride);
    if (magnitude(sum.stride) > most_stride) return {};
  } else if (b.stride != 0) {
    sum.origin = 0;
    sum.stride = common_stride(a.stride, b.stride);
    if (a.is_number()) sum.in_array &= b.in_array;
  }
  return normalised(sum);
}

Value operator-(const Value& a, const Value& b) {
  if (b.is_number()) return a + scaled(b, -1);
  const auto is_bytes = [](const Value& each) {
    return each.is_object() && each.shape->size() == 1;
  };
  if (is_bytes(a) || is_bytes(b)) return {};
  // A loop over two arrays may keep the distance between them, and add it to a pointer into one.
  if (a.base != b.base || a.shape != b.shape || !a.is_object()) return conflicting;
  return {.offset = wrapping_difference(a.offset, b.offset),
          .stride = std::max<int64_t>(
              common_stride(a.stride, b.stride, static_cast<int64_t>(a.shape->size())), 1)};
}

Value scaled(const Value& value, int64_t factor) {
  if (factor == 1) return value;
  if (!value.is_number() && factor == -1) return conflicting;
  Value product = value.is_number() ? value : Value{};
  if (product.offset < 0 && factor > 1) product = without_whole_steps(product);
  product.offset = wrapping_product(product.offset, factor);
  product.stride = wrapping_product(product.stride, factor);
  return magnitude(product.stride) > most_stride ? Value{} : product;
}

Value masked(const Value& value, int64_t mask) {
  if (value.is_constant() || mask == 0) return Value::constant(value.offset & mask);
  // The low bits of a pointer may be tags, and a loop may align its pointer for vectors.
  if (value.is_object() && mask < 0 &&
      (value.shape->is_scalar() ? mask >= -64 : mask >= -8 && value.offset == 0))
    return value;
  if (!value.is_number() && mask < 0) return conflicting;
  const auto lowest_bit = [](uint64_t bits) { return bits & -bits; };
  // The bits below the stride's lowest are the offset's, which may be that of a field.
  const uint64_t known = value.is_number() ? lowest_bit(value.stride) - 1 : 0;
  const uint64_t stride = lowest_bit(mask & ~known);
  if (stride > most_stride) return {};
  return {.offset = static_cast<int64_t>(value.offset & mask & known),
          .stride = static_cast<int64_t>(stride)};
}

Value narrowed(const Value& value) {
  if (!value.is_number()) return {};
  if (value.is_constant()) return Value::constant(static_cast<int32_t>(value.offset));
  return without_whole_steps(value);
}

Value joined(const Value& first, const Value& second) {
  if (first.base == Base::conflict || second.base == Base::conflict) return conflicting;
  if (first.is_number() != second.is_number())
    return first.is_number() ? joined_with_number(second, first)
                             : joined_with_number(first, second);
  if (first.base != second.base) return conflicting;
  if (!first.is_object() && first.shape != second.shape)
    return first.base == Base::vtable ? Value{.base = Base::vtable} : conflicting;

  Value a = first;
  Value b = second;
  if (a.shape != b.shape && !reduce_to_common_object(a, b)) return conflicting;
  a.stride = common_stride(a.stride, b.stride, wrapping_difference(a.offset, b.offset));
  a.is_weak |= b.is_weak;
  if (a.is_number()) {
    const auto is_known = [](const Value& each) { return each.stride == 0 || each.in_array; };
    a.in_array = a.stride != 0 && is_known(first) && is_known(second);
    return a;
  }
  a.in_array |= b.in_array;
  if (a.node && b.node && a.node != b.node) return conflicting;
  if (!a.node) a.node = b.node;
  // A container's own head is linked like a node.
  if (first.shape != second.shape)
    for (const Shape* each : {first.shape, second.shape})
      if (!a.node && each->container_node() == each) a.node = each;
  return normalised(a);
}

}  // namespace libprof::inline v1
