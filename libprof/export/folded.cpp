#include <algorithm>

#include "libprof/base/text.hpp"
#include "libprof/export/function_tree.hpp"

namespace libprof::inline v1 {
namespace {

std::string folded_name(const ShownFunction& function) {
  std::string name = printable(function.name);
  std::replace(name.begin(), name.end(), ';', ':');
  if (function.kind != ShownFunction::Kind::thread) return name;
  // A thread's name starts the line, where readers trim spaces and take '#' for a comment.
  std::replace(name.begin(), name.end(), ' ', '_');
  if (name.starts_with('#')) name[0] = '_';
  return name;
}

}  // namespace

void write_folded(ExportFile& out, const Document& document) {
  const FunctionTree tree{document, FunctionTree::Scope::one_event};
  const std::vector<FunctionTree::Amount> amounts = tree.self_amounts();
  std::vector<std::string> names;
  for (const ShownFunction& function : tree.functions) names.push_back(folded_name(function));

  std::string path;
  std::vector<size_t> lengths{0};  // of the path, by depth
  for (size_t node = 1; node < tree.nodes.size(); node++) {
    const auto [function, depth] = tree.nodes[node];
    lengths.resize(depth);
    path.resize(lengths.back());
    if (depth > 1) path += ';';
    path += names[function];
    lengths.push_back(path.size());

    const uint64_t period = amounts[node].own.period;
    const uint64_t baseline = amounts[node].baseline.period;
    if (!period && !baseline) continue;
    out << path << ' ';
    if (document.baseline) out << baseline << ' ';
    out << period << '\n';
  }
}

}  // namespace libprof::inline v1
