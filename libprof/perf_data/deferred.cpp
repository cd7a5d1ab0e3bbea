#include "libprof/perf_data/deferred.hpp"

#include "libprof/record/layout.hpp"

namespace libprof::inline v1 {
namespace {

// A thread may sleep for hours before it returns to user space. When this many bytes are queued,
// its sample is set aside and delivered out of order. When as many again are set aside, the sample
// is delivered without its user stack.
constexpr size_t most_waiting_bytes = 32 << 20;

size_t cost_of(const DeferredCallChains::Item& item) { return item.bytes.size() + 96; }

std::optional<uint64_t> cookie_of(const Record& record) {
  const auto sample = record.sample();
  const auto chain = sample ? sample->call_chain() : std::nullopt;
  if (!chain || chain->size() < 2 || (*chain)[chain->size() - 2] != context_user_deferred)
    return std::nullopt;
  return (*chain)[chain->size() - 1];
}

int32_t tid_of(const Record& record) { return record.sample_id().tid.value_or(0); }

}  // namespace

bool DeferredCallChains::keep(const Record& record, uint64_t offset) {
  if (const auto rest = record.deferred_call_chain()) {
    Thread& thread = threads_[tid_of(record)];
    thread.last_cookie = rest->cookie;
    thread.last_chain =
        std::make_shared<std::vector<uint64_t>>(rest->call_chain.begin(), rest->call_chain.end());
    complete_all(thread);
  } else if (const auto exit = record.exit()) {
    if (auto thread = threads_.extract(exit->tid)) complete_all(thread.mapped());
  }

  const auto cookie = cookie_of(record);
  if (!cookie && queue_.empty()) return false;
  Item& item =
      queue_.emplace_back(Item{{record.bytes().begin(), record.bytes().end()}, offset, cookie});
  queued_bytes_ += cost_of(item);
  if (cookie) {
    Thread& thread = threads_[tid_of(record)];
    // A sample can also fall between the writing of the stack and the return to user space.
    if (*cookie == thread.last_cookie)
      complete(item, thread);
    else
      thread.waiting.push_back(std::prev(queue_.end()));
  }
  return true;
}

void DeferredCallChains::complete(Item& item, const Thread& thread) {
  const bool has_come = item.cookie == thread.last_cookie && thread.last_chain;
  missing_ += !has_come;
  item.user_chain = has_come ? thread.last_chain : no_chain_;
  item.cookie.reset();
}

void DeferredCallChains::join_chains(Item& item) const {
  const Record record = decoder_.decode(item.bytes);
  const auto kernel = record.sample().value().call_chain().value();
  std::vector<uint64_t> chain{kernel.begin(), kernel.end()};
  chain.resize(chain.size() - 2);
  const std::vector<uint64_t>& user = *item.user_chain;
  if (!user.empty() && user[0] != PERF_CONTEXT_USER) chain.push_back(PERF_CONTEXT_USER);
  chain.insert(chain.end(), user.begin(), user.end());
  ByteBuffer merged;
  append_with_call_chain(merged, record, PackedSpan<uint64_t>{std::as_bytes(std::span{chain})});
  item.bytes = std::move(merged);
}

/// A thread has one cookie at a time, so samples with an older one wait in vain.
void DeferredCallChains::complete_all(Thread& thread) {
  for (; thread.set_aside > 0; out_of_order_++) {
    const auto item = thread.waiting[--thread.set_aside];
    set_aside_bytes_ -= cost_of(*item);
    queued_bytes_ += cost_of(*item);
    queue_.splice(queue_.begin(), set_aside_, item);
  }
  for (const auto item : thread.waiting) complete(*item, thread);
  thread.waiting.clear();
}

void DeferredCallChains::make_room() {
  Thread& thread = threads_[tid_of(decoder_.decode(queue_.front().bytes))];
  if (set_aside_bytes_ > most_waiting_bytes) return complete_all(thread);
  thread.set_aside++;
  queued_bytes_ -= cost_of(queue_.front());
  set_aside_bytes_ += cost_of(queue_.front());
  set_aside_.splice(set_aside_.end(), queue_, queue_.begin());
}

const DeferredCallChains::Item* DeferredCallChains::take() {
  while (queued_bytes_ > most_waiting_bytes && queue_.front().cookie) make_room();
  if (queue_.empty() || queue_.front().cookie) return nullptr;
  queued_bytes_ -= cost_of(queue_.front());
  taken_ = std::move(queue_.front());
  queue_.pop_front();
  if (taken_.user_chain) join_chains(taken_);
  return &taken_;
}

bool DeferredCallChains::finish() {
  for (auto& [tid, thread] : threads_) complete_all(thread);
  threads_.clear();
  return !queue_.empty();
}

}  // namespace libprof::inline v1
