#include "libprof/export/function_tree.hpp"

#include <algorithm>
#include <numeric>

#include "libprof/base/format.hpp"
#include "libprof/export/numbering.hpp"
#include "libprof/profile/filter.hpp"
#include "libprof/profile/interning.hpp"
#include "libprof/profile/keys.hpp"

namespace libprof::inline v1 {
namespace {

class TreeBuilder {
 public:
  TreeBuilder(FunctionTree& tree, bool by_name) : tree_(tree), by_name_(by_name) {
    tree_.functions.push_back({"all", "", ShownFunction::Kind::thread});
  }

  /// `events` says which are wanted.
  void add(const ProfileData& data, const std::vector<bool>& events, bool below_threads,
           bool in_baseline) {
    const size_t first = tree_.leaves.size();
    std::vector<uint32_t> roots(data.contexts.size());
    for (const ProfileData::Cell* cell : shown_cells(data)) {
      const ProfileData::Context& context = data.contexts[cell->key.context];
      if (!events[context.event]) continue;
      uint32_t& root = roots[cell->key.context];
      if (below_threads && !root) root = root_of(data, context);
      tree_.leaves.push_back({cell, root, in_baseline});
    }
    const std::span leaves = std::span{tree_.leaves}.subspan(first);
    if (below_threads)
      std::stable_sort(leaves.begin(), leaves.end(),
                       [](const auto& a, const auto& b) { return a.node < b.node; });

    std::vector<uint32_t> functions(data.sites.size());
    StackCopier copier{data};
    for (FunctionTree::Leaf& leaf : leaves)
      leaf.node = copier.copy(leaf.cell->key, leaf.node, [&](uint32_t parent, uint32_t site) {
        if (!functions[site]) functions[site] = number(ShownFunction::of(data, data.sites[site]));
        return stacks_.push(parent, functions[site]);
      });
  }

  /// A node comes after its parent, so passes over the nodes do what recursion would.
  void finish() {
    std::vector<uint32_t> sizes(nodes_.size(), 1);
    for (size_t node = nodes_.size(); --node;) sizes[nodes_[node].parent] += sizes[node];

    std::vector<uint32_t> places(nodes_.size());
    std::vector<uint32_t> taken(nodes_.size());
    for (const uint32_t node : nodes_by_name()) {
      places[node] = 1 + taken[nodes_[node].parent];
      taken[nodes_[node].parent] += sizes[node];
    }
    tree_.nodes.resize(nodes_.size());
    for (size_t node = 1; node < nodes_.size(); node++) {
      const uint32_t parent = places[nodes_[node].parent];
      tree_.nodes[places[node] += parent] = {nodes_[node].frame, tree_.nodes[parent].depth + 1};
    }
    for (FunctionTree::Leaf& leaf : tree_.leaves) leaf.node = places[leaf.node];
  }

 private:
  uint32_t number(const ShownFunction& function) {
    const uint32_t index =
        1 + numbers_(by_name_ ? ShownFunction{std::string{without_clone_suffix(function.name)}}
                              : function);
    if (index == tree_.functions.size()) tree_.functions.push_back(function);
    return index;
  }

  uint32_t root_of(const ProfileData& data, const ProfileData::Context& context) {
    const std::string& comm = data.strings[context.comm];
    const auto push = [&](uint32_t parent, const std::string& name) {
      return stacks_.push(parent, number({name, "", ShownFunction::Kind::thread}));
    };
    const uint32_t thread = push(0, comm.empty() ? str_format(":{}", context.tid) : comm);
    return context.label ? push(thread, "[" + data.strings[context.label] + "]") : thread;
  }

  /// Without the root.
  std::vector<uint32_t> nodes_by_name() const {
    std::vector<uint32_t> order(tree_.functions.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](uint32_t a, uint32_t b) { return tree_.functions[a] < tree_.functions[b]; });
    std::vector<uint32_t> next(order.size());
    for (size_t node = 1; node < nodes_.size(); node++) next[nodes_[node].frame]++;
    for (uint32_t start = 0; const uint32_t function : order)
      start += std::exchange(next[function], start);
    std::vector<uint32_t> sorted(nodes_.size() - 1);
    for (uint32_t node = 1; node < nodes_.size(); node++) sorted[next[nodes_[node].frame]++] = node;
    return sorted;
  }

  FunctionTree& tree_;
  bool by_name_;
  Numbering<ShownFunction> numbers_;
  std::vector<StackNode> nodes_{1};
  StackInterner stacks_{nodes_};
};

}  // namespace

ShownFunction ShownFunction::of(const ProfileData& data, const ProfileData::Site& site) {
  ShownFunction function{data.strings[site.function], data.strings[site.binary],
                         site.in_kernel ? Kind::kernel : Kind::native, site.inlined};
  if (jit_map_process(function.binary)) {
    function.binary = "[JIT]";
    function.kind = Kind::generated;
  } else if (function.binary == ProfileData::off_cpu) {
    function.kind = Kind::waiting;
  } else if (function.binary.empty()) {
    function.binary = "[unknown]";
  }
  if (function.name.empty()) {
    const std::string binary = short_binary_name(function.binary);
    function.name = binary.starts_with('[') ? binary : "[" + binary + "]";
  }
  return function;
}

FunctionTree::FunctionTree(const Document& document, Scope scope) {
  const ProfileData* baseline = document.baseline;
  std::vector<bool> events(document.data.events.size());
  std::vector<bool> baseline_events(baseline ? baseline->events.size() : 0);
  for (uint32_t event = 0; event < events.size(); event++) {
    if (scope == Scope::one_event && event != document.event) continue;
    const auto match = baseline ? document.baseline_event(event) : std::nullopt;
    events[event] = !baseline || match;
    if (match) baseline_events[*match] = true;
  }
  TreeBuilder builder{*this, baseline != nullptr};
  builder.add(document.data, events, scope == Scope::one_event && !baseline, false);
  if (baseline) builder.add(*baseline, baseline_events, false, true);
  builder.finish();
}

std::vector<FunctionTree::Amount> FunctionTree::self_amounts() const {
  std::vector<Amount> amounts(nodes.size());
  for (const Leaf& leaf : leaves)
    (leaf.in_baseline ? amounts[leaf.node].baseline : amounts[leaf.node].own) += leaf.cell->weight;
  return amounts;
}

}  // namespace libprof::inline v1
