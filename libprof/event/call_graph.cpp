#include <array>

#include <libprof/call_graph.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/terms.hpp"

namespace libprof::inline v1 {
namespace {

// In the order of CallGraph::Mode.
constexpr std::array<std::string_view, 5> mode_names = {"no", "fp", "dwarf", "lbr", "unwind"};

// By their bit in branch_sample_type.
constexpr std::array<std::string_view, 20> filter_names = {
    "u",        "k",         "hv",        "any",      "any_call", "any_ret", "ind_call",
    "abort_tx", "in_tx",     "no_tx",     "cond",     "stack",    "ind_jmp", "call",
    "no_flags", "no_cycles", "save_type", "hw_index", "priv",     "counter"};

template <size_t size>
size_t index_of(const std::array<std::string_view, size>& names, std::string_view name) {
  size_t index = 0;
  while (index < size && !equal_ignoring_case(names[index], name)) index++;
  return index;
}

[[noreturn]] void refuse_call_graph(std::string_view text) {
  fail(std::errc::invalid_argument,
       "'{}' is not a call-graph mode; use fp[,DEPTH][,defer], dwarf[,SIZE], unwind[,SIZE], lbr or "
       "no",
       printable(text));
}

}  // namespace

uint32_t checked_stack_size(uint64_t size) {
  constexpr uint64_t most = 65528;
  if (size == 0 || size > most)
    fail(std::errc::invalid_argument, "cannot copy {} bytes of stack; give a size from 1 to {}",
         size, most);
  return static_cast<uint32_t>((size + 7) & ~uint64_t{7});
}

CallGraph CallGraph::parse(std::string_view text) {
  const std::vector<std::string_view> words = split(text, ',');
  if (words.empty()) refuse_call_graph(text);
  const size_t mode = equal_ignoring_case(words[0], "none") ? 0 : index_of(mode_names, words[0]);
  if (mode == mode_names.size()) refuse_call_graph(text);

  CallGraph graph{.mode = static_cast<Mode>(mode)};
  const bool copies_stack = graph.mode == Mode::dwarf || graph.mode == Mode::unwind;
  for (const std::string_view word : std::span{words}.subspan(1)) {
    const auto number = parse_integer<uint64_t>(word);
    if (copies_stack && number && !graph.stack_size)
      graph.stack_size = checked_stack_size(*number);
    else if (graph.mode == Mode::fp && number && *number <= UINT16_MAX && !graph.max_stack)
      graph.max_stack = static_cast<uint16_t>(*number);
    else if (graph.mode == Mode::fp && equal_ignoring_case(word, "defer"))
      graph.defer = true;
    else
      refuse_call_graph(text);
  }
  return graph;
}

std::string CallGraph::to_string() const {
  std::string text{mode_names[static_cast<size_t>(mode)]};
  if (stack_size) str_append(text, ",{}", *stack_size);
  if (max_stack) str_append(text, ",{}", *max_stack);
  if (defer) text += ",defer";
  return text;
}

uint64_t parse_branch_filter(std::string_view text) {
  if (equal_ignoring_case(trim(text), "no")) return 0;
  uint64_t bits = 0;
  for (const std::string_view word : split(text, ',')) {
    const size_t bit = index_of(filter_names, word);
    if (bit == filter_names.size())
      fail(std::errc::invalid_argument, "'{}' is not a branch filter; choose from {}",
           printable(word), branch_filter_to_string(UINT64_MAX));
    bits |= uint64_t{1} << bit;
  }
  if ((bits & ~uint64_t{PERF_SAMPLE_BRANCH_PLM_ALL}) == 0) bits |= PERF_SAMPLE_BRANCH_ANY;
  return bits;
}

std::string branch_filter_to_string(uint64_t branch_sample_type) {
  std::vector<std::string> words;
  for (size_t bit = 0; bit < filter_names.size(); bit++)
    if (branch_sample_type >> bit & 1) words.emplace_back(filter_names[bit]);
  return words.empty() ? "no" : join(words, ",");
}

}  // namespace libprof::inline v1
