#pragma once

// The threads of a process share one table of descriptors, unless they ask for another. The host's
// is not the library's to fill, and the host may close all that is in it. So what the library can
// keep on its own threads goes into private tables, each of which has the whole of RLIMIT_NOFILE.

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

namespace libprof::inline v1 {

/// A table of descriptors, as far as the library knows it.
struct DescriptorTable {
  static constexpr uint32_t hosts_id = 0;

  static DescriptorTable& of_calling_thread() noexcept;
  /// Gives the calling thread a private table with copies of `kept`, under the same numbers, and
  /// /dev/null for the other standard streams. Null if it has to stay with the one that it has, as
  /// where seccomp refuses.
  static std::shared_ptr<DescriptorTable> make_private(std::span<const int> kept);
  /// For a new thread of the library, which has its creator's table.
  static void set_for_calling_thread(DescriptorTable& table) noexcept;
  /// Whether this is one of the library's threads in the host's table. The host does not know of
  /// it, and may close its descriptors at any moment.
  static bool is_shared_unawares() noexcept;
  /// Closes all that is in the calling thread's private table.
  static void close_all() noexcept;

  /// Whether `count` more held descriptors would leave three quarters of the table to other uses.
  bool can_spare(size_t count) const noexcept;
  /// Whether they would fit, in a table that has no other use.
  bool can_fit(size_t count) const noexcept;

  /// Counts descriptors as held while they are being opened, or else many threads at once would
  /// each find room.
  class Reservation {
   public:
    Reservation(DescriptorTable& table, size_t count) : table_(table), count_(count) {
      table.held += count;
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() { table_.held -= count_; }

   private:
    DescriptorTable& table_;
    size_t count_;
  };

  uint32_t id = hosts_id;
  /// See Descriptor::hold.
  std::atomic<size_t> held = 0;
};

/// The soft RLIMIT_NOFILE.
size_t descriptor_limit() noexcept;

}  // namespace libprof::inline v1
