#pragma once

#include "libprof/syscalls/call_facts.hpp"

namespace libprof::inline v1 {

/// Spells the arguments of one call. What could not be copied is shown as its address.
class ArgumentPrinter {
 public:
  ArgumentPrinter(std::string& out, const CallFacts& call) : out_(out), call_(call) {}

  void argument(const Argument& argument);
  void integer(uint64_t bits, IntegerType type, const IntegerStyle& style);
  /// As `SystemCallArgument::data`.
  std::optional<std::string> data(const Argument& argument);

 private:
  // argument_text.cpp
  std::optional<Bytes> memory(uint64_t address, TracePieceKind kind = trace_piece_bytes) const;
  std::optional<uint64_t> extent(const Argument& argument) const;
  std::optional<Bytes> string_at(uint64_t address) const;
  void pointer(const Argument& argument);
  void descriptor(int fd);
  void wait_status(int status);
  void signal_set(uint64_t bits);
  void string(Bytes bytes);
  void strings(uint64_t address);
  void buffer(uint64_t address, uint64_t size);
  void bit_set(Bytes bytes);
  void directory(const Type& entry, Bytes bytes, bool is_cut);

  // struct_text.cpp
  void object(const Argument& argument, Bytes bytes);
  void structure(const Type& type, Bytes bytes);
  void array(const Type& element, Bytes bytes, uint64_t count);
  bool member(const ValueMember& member);
  bool pointer_member(const ValueMember& member);

  // socket_address.cpp
  void socket_address(Bytes bytes);

  std::string& out_;
  const CallFacts& call_;
  /// Whether memory is wanted as it was at the return.
  bool at_return_ = false;
  /// How much of the vectors still to come the kernel has filled.
  uint64_t filled_ = UINT64_MAX;
};

}  // namespace libprof::inline v1
