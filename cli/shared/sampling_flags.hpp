#pragma once

#include <cstdint>
#include <string>

#include <libprof/sampler.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// -F, -c, -g, --call-graph, -m, --all-user and --all-kernel: how often and how deep.
/// `default_frequency` is for the help alone.
void add_sampling_flags(Options& options, SamplerOptions& sampling, int default_frequency = 4000);

/// -d, -b, -k, --switch-events and the rest: what else samples and recordings hold.
void add_sample_field_flags(Options& options, SamplerOptions& sampling);

/// A number of bytes with a unit, B, K, M or G, in either case.
uint64_t to_size(const std::string& text);
/// The same, or a number of pages.
uint64_t to_ring_size(const std::string& text);

}  // namespace libprof::cli
