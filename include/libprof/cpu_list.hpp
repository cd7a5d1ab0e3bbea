#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// A sorted set of CPU numbers. An immutable value: any thread may read it.
class LIBPROF_API CpuList {
 public:
  CpuList() = default;
  explicit CpuList(std::vector<int> cpus);

  /// Reads the kernel's notation, such as "0-3,8". Throws if it is malformed, or names a CPU above
  /// 65,535.
  static CpuList parse(std::string_view text);
  /// The CPUs that are online, by the sysfs tree at `sysfs`. Throws if the tree does not say.
  static CpuList online(const std::string& sysfs = "/sys");

  bool empty() const noexcept { return cpus_.empty(); }
  size_t size() const noexcept { return cpus_.size(); }
  std::vector<int>::const_iterator begin() const noexcept { return cpus_.begin(); }
  std::vector<int>::const_iterator end() const noexcept { return cpus_.end(); }
  bool contains(int cpu) const noexcept;
  CpuList intersection(const CpuList& other) const;
  /// In the notation that `parse` reads.
  std::string to_string() const;

  bool operator==(const CpuList&) const = default;

 private:
  std::vector<int> cpus_;
};

}  // namespace libprof::inline v1
