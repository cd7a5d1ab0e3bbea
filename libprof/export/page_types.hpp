#pragma once

#include "libprof/export/function_tree.hpp"
#include "libprof/export/numbering.hpp"

namespace libprof::inline v1 {

/// The bytes of types that a page's samples touched.
class PageTypes {
 public:
  explicit PageTypes(const ProfileData& data);

  /// The number of what a leaf's samples touched. 0 if types were not kept.
  uint32_t add(const FunctionTree::Leaf& leaf);
  /// Writes the members `accesses`, `typeWarnings` and `types`.
  void write(JsonOutput& json) const;

 private:
  struct Touched {
    uint32_t type = 0;
    uint64_t offset = 0;
    uint64_t end = 0;

    auto operator<=>(const Touched&) const = default;
  };

  const ProfileData& data_;
  std::vector<uint32_t> accesses_by_detail_;
  Numbering<Touched> accesses_;
  /// Indexes of the profile's strings and outlines. The reasons for having no type are among them.
  Numbering<std::pair<uint32_t, uint32_t>> types_;
};

}  // namespace libprof::inline v1
