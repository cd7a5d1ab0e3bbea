#pragma once

#include "libprof/sampling/sampling_plan.hpp"

namespace libprof::inline v1 {

/// One event, by its first encoding, with what its terms and the options ask of its samples.
/// With `:P`, opening starts from `best_precision`.
PlannedEvent plan_event(const Event& event, bool leads, unsigned best_precision,
                        const SamplerOptions& options, Opener& opener);

[[noreturn]] void refuse_to_sample(const Event& event, std::string_view reason);

}  // namespace libprof::inline v1
