#pragma once

#include <optional>
#include <string>

#include <libprof/metric.hpp>

namespace libprof::inline v1 {

/// What a formula calls `#name`, given in lower case. Nothing if it is unknown, or the catalog's
/// tree does not say.
std::optional<double> machine_constant(const std::string& name, const PmuCatalog& pmus,
                                       const MetricOptions& options);

}  // namespace libprof::inline v1
