#include "libprof/probe/line_copies.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/dwarf/dwarf_attributes.hpp"
#include "libprof/probe/instructions.hpp"

namespace libprof::inline v1 {
namespace {

/// A function's instructions and the edges between them, by their indexes.
class FlowGraph {
 public:
  using Nodes = std::vector<size_t>;

  explicit FlowGraph(std::vector<FlowStep> decoded)
      : steps(std::move(decoded)), next(steps.size()), previous(steps.size()) {
    using enum FlowStep::Kind;
    Nodes switches;
    for (size_t node = 0; node < steps.size(); node++) {
      const FlowStep& step = steps[node];
      if (step.is_padding && node > 0 && previous[node].empty()) continue;
      if (step.kind == plain || step.kind == call || step.kind == branch) link(node, step.end);
      if (step.kind == jump && !step.target) switches.push_back(node);
      if ((step.kind == jump || step.kind == branch) && step.target) link(node, *step.target);
    }
    // Jump tables are not read. What nothing else leads to is taken for a case of the last switch.
    for (size_t node = 1; node < steps.size(); node++)
      if (const auto after = std::ranges::lower_bound(switches, node);
          previous[node].empty() && !steps[node].is_padding && after != switches.begin())
        link(after[-1], steps[node].address);
    find_back_edges();
  }

  /// All that `edges` lead to from `from`, without going on from `stop`.
  std::vector<bool> reach(Nodes from, const std::vector<Nodes>& edges,
                          size_t stop = SIZE_MAX) const {
    std::vector<bool> reached(steps.size());
    while (!from.empty()) {
      const size_t node = from.back();
      from.pop_back();
      if (reached[node]) continue;
      reached[node] = true;
      if (node != stop) from.insert(from.end(), edges[node].begin(), edges[node].end());
    }
    return reached;
  }

  std::vector<FlowStep> steps;
  std::vector<Nodes> next;
  std::vector<Nodes> previous;
  /// By each loop's header, the instructions that lead back to it.
  std::map<size_t, Nodes> latches;

 private:
  void link(size_t from, uint64_t address) {
    const auto found = std::ranges::lower_bound(steps, address, {}, &FlowStep::address);
    if (found == steps.end() || found->address != address) return;
    next[from].push_back(found - steps.begin());
    previous[found - steps.begin()].push_back(from);
  }

  void find_back_edges() {
    enum class Mark : uint8_t { unseen, on_path, done };
    std::vector<Mark> marks(steps.size());
    std::vector<std::pair<size_t, size_t>> path{{0, 0}};  // a node, and how many edges it has tried
    while (!path.empty()) {
      const auto [node, tried] = path.back();
      path.back().second++;
      marks[node] = tried < next[node].size() ? Mark::on_path : Mark::done;
      if (marks[node] == Mark::done)
        path.pop_back();
      else if (const size_t to = next[node][tried]; marks[to] == Mark::on_path)
        latches[to].push_back(node);
      else if (marks[to] == Mark::unseen)
        path.emplace_back(to, 0);
    }
  }
};

/// Each round of a loop may run the line once. A round begins at a loop's header or, in a loop
/// that was unrolled, where the debug information gives its counter the next value: i, i|1, i|2.
class CopyFinder {
 public:
  CopyFinder(std::vector<FlowStep> steps, const LineRow& first, const Scopes& scopes)
      : graph_(std::move(steps)), first_(first), scopes_(scopes) {}

  std::optional<LineCopies> find() {
    mark_lines();
    for (const auto& [header, latches] : graph_.latches) {
      Loop loop{header, graph_.reach(latches, graph_.previous, header)};
      loop.body[header] = true;
      if (count(loop, [&](size_t node) { return in_line_[node]; }) == 0) continue;
      if (is_head_of(loop)) return std::nullopt;
      loops_.push_back(std::move(loop));
    }
    add_remainder_tests();
    for (Dwarf_Die scope : scopes_)
      if (dwarf_tag(&scope) == DW_TAG_lexical_block) add_counters(scope);
    return copies(follow_rounds());
  }

 private:
  struct Loop {
    size_t header;
    std::vector<bool> body;
  };
  /// At an instruction. `expression` is empty if it is unknown.
  struct CounterValue {
    std::string expression;
    bool is_computed = false;
    bool is_constant = false;
  };
  /// Bits for the paths to an instruction, by whether the line has run in their current round.
  enum Paths : uint8_t { not_yet = 1, already = 2 };

  size_t size() const { return graph_.steps.size(); }

  template <class Test>
  size_t count(const Loop& loop, const Test& test) const {
    size_t found = 0;
    for (size_t node = 0; node < size(); node++) found += loop.body[node] && test(node);
    return found;
  }

  void mark_lines() {
    const std::vector<LineRow> rows = line_rows(scopes_[0]);
    Dwarf_Die function = *innermost_function(scopes_);
    for (const FlowStep& step : graph_.steps) {
      const auto after = std::ranges::upper_bound(rows, step.address, {}, &LineRow::address);
      const LineRow row = after == rows.begin() ? LineRow{} : after[-1];
      lines_.push_back(row.line);
      in_line_.push_back(step.address == first_.address ||
                         (row.line == first_.line && std::string_view{row.file} == first_.file &&
                          dwarf_haspc(&function, step.address) > 0));
    }
  }

  /// Whether `test` holds for a branch that may leave the loop.
  template <class Test>
  bool has_control(const Loop& loop, const Test& test) const {
    return count(loop, [&](size_t node) {
             return graph_.steps[node].kind == FlowStep::Kind::branch && test(node) &&
                    std::ranges::any_of(graph_.next[node],
                                        [&](size_t to) { return !loop.body[to]; });
           }) > 0;
  }

  /// A loop's own line has code before the loop and the test that ends it.
  bool is_head_of(const Loop& loop) const {
    const auto start = std::ranges::find(in_line_, true) - in_line_.begin();
    return !loop.body[start] && has_control(loop, [&](size_t node) { return in_line_[node]; }) &&
           std::ranges::none_of(graph_.latches, [&](const auto& other) {
             return other.first != loop.header &&
                    graph_.reach(other.second, graph_.previous, other.first)[start] &&
                    !graph_.reach(other.second, graph_.previous, other.first)[loop.header];
           });
  }

  bool controls_a_loop(uint32_t line) const {
    return std::ranges::any_of(loops_, [&](const Loop& loop) {
      return has_control(loop, [&](size_t node) { return lines_[node] == line; });
    });
  }

  /// Outside the loop, a branch of its controlling line decides on a round that unrolling left
  /// over.
  void add_remainder_tests() {
    for (size_t node = 0; node < size(); node++)
      if (graph_.steps[node].kind == FlowStep::Kind::branch && lines_[node] != 0 &&
          lines_[node] != first_.line &&
          std::ranges::none_of(loops_,
                               [&](const Loop& loop) {
                                 return loop.body[node] && has_control(loop, [&](size_t test) {
                                          return lines_[test] == lines_[node];
                                        });
                               }) &&
          controls_a_loop(lines_[node]))
        for (const size_t to : graph_.next[node]) round_starts_.insert({node, to});
  }

  std::vector<CounterValue> values_of(Dwarf_Die variable) const {
    std::vector<CounterValue> values(size());
    Dwarf_Attribute location;
    if (!dwarf_attr(&variable, DW_AT_location, &location)) return values;
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    Dwarf_Op* operations = nullptr;
    size_t length = 0;
    for (ptrdiff_t offset = 0; (offset = dwarf_getlocations(&location, offset, &base, &start, &end,
                                                            &operations, &length)) > 0;) {
      if (length == 0) continue;
      const uint8_t opening = operations[0].atom;
      CounterValue value{.is_computed = operations[length - 1].atom == DW_OP_stack_value};
      value.is_constant = value.is_computed && length == 2 &&
                          (opening == DW_OP_consts || opening == DW_OP_constu ||
                           (opening >= DW_OP_lit0 && opening <= DW_OP_lit31));
      for (const Dwarf_Op& operation : std::span{operations, length})
        str_append(value.expression, "{} {} ", operation.atom, operation.number);
      for (auto step = std::ranges::lower_bound(graph_.steps, start, {}, &FlowStep::address);
           step != graph_.steps.end() && step->address < end; ++step)
        values[step - graph_.steps.begin()] = value;
    }
    return values;
  }

  /// A counter is declared in the line that controls a loop. Of a loop that was unrolled in full,
  /// nothing is left but a variable that steps from constant to constant.
  void add_counters(Dwarf_Die block) {
    Dwarf_Die variable;
    for (int more = dwarf_child(&block, &variable); more == 0;
         more = dwarf_siblingof(&variable, &variable)) {
      int line = 0;
      if (dwarf_tag(&variable) != DW_TAG_variable || dwarf_decl_line(&variable, &line) != 0 ||
          static_cast<uint32_t>(line) == first_.line)
        continue;
      const bool controls = controls_a_loop(line);
      const std::vector<CounterValue> values = values_of(variable);
      const auto begins_round = [&](const CounterValue& before, size_t node) {
        const CounterValue& now = values[node];
        if (before.expression == now.expression) return false;
        if (!controls) return before.is_constant && now.is_constant;
        if (!before.expression.empty()) return now.is_computed;
        // Outside the loop, the counter gets a DWARF location again only in an iteration that was
        // left over from unrolling.
        return std::ranges::none_of(loops_, [&](const Loop& loop) { return loop.body[node]; });
      };
      for (size_t from = 0; from < size(); from++)
        for (const size_t to : graph_.next[from])
          if (begins_round(values[from], to)) round_starts_.insert({from, to});
    }
  }

  std::vector<uint8_t> follow_rounds() const {
    std::vector<uint8_t> paths(size());
    paths[0] = not_yet;
    for (std::vector<size_t> waiting{0}; !waiting.empty();) {
      const size_t from = waiting.back();
      waiting.pop_back();
      for (const size_t to : graph_.next[from]) {
        const bool begins_round =
            round_starts_.contains({from, to}) ||
            std::ranges::any_of(loops_, [&](const Loop& loop) { return loop.header == to; });
        const uint8_t arriving = begins_round     ? uint8_t{not_yet}
                                 : in_line_[from] ? uint8_t{already}
                                                  : paths[from];
        if ((paths[to] | arriving) == paths[to]) continue;
        paths[to] |= arriving;
        waiting.push_back(to);
      }
    }
    return paths;
  }

  std::optional<LineCopies> copies(const std::vector<uint8_t>& paths) const {
    const auto is_start = [&](size_t node) { return in_line_[node] && paths[node] == not_yet; };
    LineCopies found;
    FlowGraph::Nodes starts;
    for (size_t node = 0; node < size(); node++) {
      if (is_start(node)) starts.push_back(node);
      if (is_start(node)) found.starts.push_back(graph_.steps[node].address);
      if (in_line_[node] && paths[node] == (not_yet | already)) found.exact = false;
    }
    if (starts.empty()) return std::nullopt;
    // A copy next to a loop runs the iterations that are left over from unrolling or vectorising
    // it. If no loop then shows more than one copy, the debug information does not describe its
    // counter.
    const auto has_copies = [&](const Loop& loop) { return count(loop, is_start) > 1; };
    if (std::ranges::any_of(loops_, has_copies)) {
      for (const Loop& loop : loops_)
        found.exact &= !has_copies(loop) || std::ranges::any_of(round_starts_, [&](auto step) {
          return loop.body[step.first] && loop.body[step.second];
        });
      return found;
    }
    for (const Loop& loop : loops_) {
      const std::vector<bool> later = graph_.reach({loop.header}, graph_.next);
      const std::vector<bool> earlier = graph_.reach({loop.header}, graph_.previous);
      for (const size_t node : starts)
        if (!loop.body[node] && (later[node] || earlier[node])) found.exact = false;
    }
    return found;
  }

  FlowGraph graph_;
  const LineRow& first_;
  const Scopes& scopes_;
  // By instruction.
  std::vector<uint32_t> lines_;
  std::vector<bool> in_line_;
  /// Those that hold some of the line's code.
  std::vector<Loop> loops_;
  /// The edges on which a round begins, but for those to a header.
  std::set<std::pair<size_t, size_t>> round_starts_;
};

}  // namespace

std::optional<LineCopies> find_line_copies(const ProbedProgram& program, const LineRow& first,
                                           const Scopes& scopes) {
  const FunctionSymbol* symbol = program.function_at(first.address);
  auto steps = symbol && innermost_function(scopes) ? decode_flow(program, *symbol) : std::nullopt;
  return steps ? CopyFinder{std::move(*steps), first, scopes}.find() : std::nullopt;
}

}  // namespace libprof::inline v1
