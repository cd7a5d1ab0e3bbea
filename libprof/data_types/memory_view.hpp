#pragma once

#include "libprof/data_types/linker_table.hpp"
#include "libprof/data_types/place.hpp"
#include "libprof/data_types/program.hpp"

namespace libprof::inline v1 {

using RegisterValues = std::array<Value, register_count>;

/// What lies at an address, as one function sees it at one of its instructions.
class MemoryView {
 public:
  struct Surroundings {
    const CodeImage& image;
    const LinkerTable& linker;
    Program& program;
    const FunctionFacts& facts;
  };

  MemoryView(const Surroundings& around, uint64_t instruction, const RegisterValues& registers)
      : around_(around), instruction_(instruction), registers_(registers) {}

  /// An address on the stack, in the binary or among the thread-locals, as one in the variable that
  /// is there. Anything else comes back as it is.
  Value as_object(const Value& address) const;
  /// Always gives a place, if only one that says why it has no type.
  ObjectPlace place_at(const Value& address, uint64_t size) const;

  /// What a register holds, if it was thought to hold `current` and a variable says `declared`.
  Value reconciled(const Value& current, const Value& declared, bool in_scope) const;
  /// As the free function, but two variables of one type have that type in common.
  Value join(const Value& first, const Value& second) const;

 private:
  Value on_stack(int64_t offset) const;
  std::optional<ObjectPlace> indexed_place(const Value& address, uint64_t size) const;
  std::optional<ObjectPlace> downcast_place(const Value& address, uint64_t size) const;
  ObjectPlace untyped_place(const Value& address, uint64_t size) const;

  const Surroundings& around_;
  uint64_t instruction_;
  const RegisterValues& registers_;
};

}  // namespace libprof::inline v1
