#pragma once

// What prototypes and BTF do not say about arguments and members.

#include <span>
#include <string_view>
#include <vector>

#include "libprof/syscalls/bpf/protocol.h"

namespace libprof::inline v1 {

/// How an integer is spelt.
enum class Notation {
  usual,
  decimal,
  hex,
  octal,
  address,
  named,
  descriptor,
  process,
  limit,  ///< all ones stands for none
  wait_status,
  signal_set,
};

struct IntegerStyle {
  Notation notation = Notation::usual;
  /// For `named`: a key of the Vocabulary.
  std::string_view names;
};

constexpr IntegerStyle named_by(std::string_view key) { return {Notation::named, key}; }

/// What an argument is, or points to.
enum class Form {
  usual,
  unused,
  integer,
  string,
  strings,
  buffer,
  text,  ///< a buffer that is shown whole
  object,
  array,
  bit_set,
  socket_address,
  directory,
};

struct Extent {
  TraceCount count = trace_count_one;
  __u8 argument = 0;
  __u8 offset = 0;
  __u16 count_if_zero = 0;
};

struct Treatment {
  Form form = Form::usual;
  /// Of the argument, or of the integers that it points to.
  IntegerStyle style;
  __u8 moments = trace_on_entry;
  /// An array's elements, or anything else's bytes. An array without one is a pair.
  Extent extent;
  /// In place of the prototype's.
  std::string_view type;
  TraceCondition condition{};
};

/// In place of an argument's index.
constexpr unsigned the_result = trace_arguments;

struct ArgumentRule {
  /// Separated by spaces.
  std::string_view calls;
  /// Not its name, which kernels change.
  unsigned index;
  Treatment treatment;
};

/// Of an argument's rules, the first whose condition holds applies.
std::span<const ArgumentRule> argument_rules();
/// For an integer that no rule covers.
IntegerStyle usual_style(std::string_view type, std::string_view name);
/// The name of a call's tracepoints, without "sys_enter_".
std::vector<std::string_view> tracepoint_names(std::string_view call);
/// Whether the 32-bit call of this name takes its arguments as the 64-bit one does.
bool has_same_arguments_in_32_bits(std::string_view call);

struct MemberRule {
  /// Empty for an unnamed struct.
  std::string_view owner;
  std::string_view members;
  IntegerStyle style;
};

/// Shows members of a union only while another member has a value, or only while it has not.
/// Without a `selector` they are never shown.
struct UnionRule {
  std::string_view owner;
  std::string_view members;
  std::string_view selector;
  __u64 value = 0;
  bool if_equal = true;
};

std::span<const MemberRule> member_rules();
std::span<const UnionRule> union_rules();
/// The member of siginfo's union that applies.
std::string_view signal_details(int signal, int code);
/// The part of bpf_attr that a command uses: its name, or that of its first member. Empty if that
/// is just the command in lower case.
std::string_view bpf_attributes(std::string_view command);

/// Whether a list that spaces separate has this word.
bool lists(std::string_view list, std::string_view word);

}  // namespace libprof::inline v1
