#pragma once

#include <deque>
#include <map>
#include <mutex>

#include <libprof/pmu.hpp>

#include "libprof/base/lazy.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {

/// The names that a catalog has beyond sysfs: from tables, and else from libpfm4. It reads each
/// file when first needed. Any thread may call any member.
class VendorNames {
 public:
  VendorNames(std::string sysfs, CatalogOptions options)
      : sysfs_(std::move(sysfs)), options_(std::move(options)) {}

  std::optional<NamedEvent> find(const Pmu& pmu, std::string_view name) const;
  /// Where a name repeats, the first wins.
  std::vector<NamedEvent> events(const Pmu& pmu) const;
  /// `cores` are the catalog's, and the same in each call.
  const std::vector<MetricDefinition>& metrics(const std::vector<Pmu>& cores) const;

  const std::string& cpu_id() const;
  /// On arm64 each kind of core has an id of its own.
  std::string cpu_id_of(const Pmu& pmu) const;
  const std::vector<std::string>& files() const;
  /// For a name that is unknown: what was searched, and how to get a table.
  std::string advice() const;

 private:
  struct Source {
    TableFile file;
    Lazy<Table> contents;

    const Table& table() const;
  };

  std::string chosen_id() const;
  std::vector<std::string> path() const;
  const std::deque<Source>& sources(const std::string& cpu_id) const;
  std::vector<const Source*> sources_for(const Pmu& pmu) const;
  bool uses_libpfm() const;

  std::string sysfs_;
  CatalogOptions options_;
  Lazy<std::string> cpu_id_;
  Lazy<std::vector<std::string>> files_;
  Lazy<std::vector<MetricDefinition>> metrics_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::deque<Source>> sources_;  // by CPU id
};

}  // namespace libprof::inline v1
