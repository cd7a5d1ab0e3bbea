#pragma once

#include <utility>

namespace libprof::inline v1 {

/// The library's way into the public values that share a hidden State.
struct StateAccess {
  template <class Value, class Pointer>
  static Value make(Pointer state) {
    return Value{std::move(state)};
  }
  template <class Value>
  static auto& state(const Value& value) {
    return *value.state_;
  }
};

template <class Value>
const typename Value::State& state_of(const Value& value) {
  return StateAccess::state(value);
}

}  // namespace libprof::inline v1
