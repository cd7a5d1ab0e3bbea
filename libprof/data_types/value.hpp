#pragma once

#include "libprof/data_types/shape.hpp"

namespace libprof::inline v1 {

/// What is known of a register: it holds a base, plus `offset`, plus some multiple of `stride`.
/// A default one may be anything.
struct Value {
  enum class Base : uint8_t {
    zero,      ///< a number, or a pointer of unknown type
    object,    ///< the start of a `shape`
    frame,     ///< the stack pointer before the function was called
    image,     ///< address 0 of the binary
    thread,    ///< the start of the binary's thread-local variables
    vtable,    ///< that of a `shape`
    distance,  ///< from the start of a `node` to its virtual base, a `shape`
    conflict,  ///< one of several things that have nothing in common
  };

  static Value constant(int64_t number) { return {.offset = number, .stride = 0}; }
  static Value at(Base base, int64_t offset) {
    return {.base = base, .offset = offset, .stride = 0};
  }
  /// Anything, if `shape` is null.
  static Value pointer_to(const Shape* shape, int64_t offset = 0);
  /// What a variable of this type holds.
  static Value held_by(const Shape* type);

  bool is_number() const { return base == Base::zero; }
  bool is_constant() const { return is_number() && stride == 0; }
  bool is_object() const { return base == Base::object; }
  bool is_exactly(Base wanted) const { return base == wanted && stride == 0; }
  bool operator==(const Value&) const = default;

  Base base = Base::zero;
  /// An object is one of an array, so offsets past it are in its neighbours. A number counts from
  /// a known start, so its offset is a value that it really had.
  bool in_array = false;
  /// On another control-flow path to this point, the value's type was unknown.
  bool is_weak = false;
  /// Within a basic block, values of one origin differ only by their offsets and strides. 0 if
  /// none.
  uint32_t origin = 0;
  const Shape* shape = nullptr;
  /// In a container, the node that pointers to a node's base class lead to.
  const Shape* node = nullptr;
  int64_t offset = 0;
  int64_t stride = 1;
};

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value scaled(const Value& value, int64_t factor);
Value masked(const Value& value, int64_t mask);
/// Its lower 32 bits.
Value narrowed(const Value& value);
/// What holds of both. The offset stays that of `first`, where it can.
Value joined(const Value& first, const Value& second);

/// The same address in terms of the node or the array element that it is in, if it is in one.
Value normalised(Value value);

}  // namespace libprof::inline v1
