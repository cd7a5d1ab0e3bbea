#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "libprof/base/cursor.hpp"
#include "libprof/syscalls/signature.hpp"
#include "libprof/target/places.hpp"

namespace libprof::inline v1 {

constexpr size_t usual_trace_ring_size = size_t{16} << 20;

using Tallies = std::vector<std::pair<TraceTallyKey, TraceTally>>;

/// Where the records of protocol.h come from.
class CallSource {
 public:
  using Accept = std::function<void(Bytes)>;

  virtual ~CallSource() = default;

  virtual void start(const Signatures& signatures) = 0;
  virtual void stop() = 0;
  virtual int fd() const = 0;
  /// The records that have arrived. If `accept` throws, the next call goes on after that one.
  virtual void read(const Accept& accept) = 0;
  /// Whether the calling thread's own calls are passed over.
  virtual void set_quiet(bool /*quiet*/) {}

  virtual Tallies tallies() const = 0;
  /// Sets `lost`, and adds warnings.
  virtual void add_losses(TraceSummary& summary) const = 0;
};

/// Each throws, with the way out, if it cannot be used here.
std::unique_ptr<CallSource> open_bpf_source(const Places& places, const TracerOptions& options);
std::unique_ptr<CallSource> open_tracepoint_source(const Target& target,
                                                   const TracerOptions& options);

/// The entry, without a time, of the wanted call that a thread is asleep in. Empty if there is
/// none.
std::string blocked_call(const Place& thread, const Signatures& signatures);

/// Fills `threads` and `total`.
void add_statistics(TraceSummary& summary, const Tallies& tallies, const Signatures& signatures);

}  // namespace libprof::inline v1
