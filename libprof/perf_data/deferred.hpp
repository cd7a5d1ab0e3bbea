#pragma once

#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include <libprof/record.hpp>

#include "libprof/record/encode.hpp"

namespace libprof::inline v1 {

/// Gives samples the user stacks that the kernel deferred.
///
/// Such a sample's call chain ends in a cookie, and the rest follows in a record of its own when
/// the thread returns to user space. To keep the order, all that comes between waits too.
class DeferredCallChains {
 public:
  using Chain = std::shared_ptr<const std::vector<uint64_t>>;
  struct Item {
    ByteBuffer bytes;
    uint64_t offset = 0;
    std::optional<uint64_t> cookie;  // while it waits
    /// Joined to it only when it is taken, as any number of samples may share one.
    Chain user_chain;
  };

  /// It borrows the decoder.
  explicit DeferredCallChains(const Decoder& decoder) : decoder_(decoder) {}

  /// Returns false for a record that need not wait, and so was not kept.
  bool keep(const Record& record, uint64_t offset);
  /// The next record that is complete, which lasts until the next call, or null.
  const Item* take();
  /// Gives up on the stacks that have not come, and returns whether anything is left to take.
  bool finish();

  uint64_t missing() const { return missing_; }
  uint64_t out_of_order() const { return out_of_order_; }

 private:
  using Items = std::list<Item>;
  struct Thread {
    std::vector<Items::iterator> waiting;
    size_t set_aside = 0;  // how many at the front of `waiting` were set aside
    uint64_t last_cookie = 0;
    Chain last_chain;
  };

  void complete(Item& item, const Thread& thread);
  void join_chains(Item& item) const;
  void complete_all(Thread& thread);
  void make_room();

  const Decoder& decoder_;
  const Chain no_chain_ = std::make_shared<std::vector<uint64_t>>();
  Items queue_;
  Items set_aside_;
  size_t queued_bytes_ = 0;
  size_t set_aside_bytes_ = 0;
  std::unordered_map<int32_t, Thread> threads_;
  Item taken_;
  uint64_t missing_ = 0;
  uint64_t out_of_order_ = 0;
};

}  // namespace libprof::inline v1
