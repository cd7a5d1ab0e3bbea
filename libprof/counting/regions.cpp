#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include <libprof/regions.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/counting/counter_set.hpp"
#include "libprof/counting/region_tally.hpp"

namespace libprof::inline v1 {
namespace {

// A region's sums: calls, uncounted calls, the totals, and the same without inner regions. An event
// has three words in each: raw, enabled and running.
using Sums = std::vector<uint64_t>;
constexpr size_t calls_word = 0, uncounted_word = 1, first_event_word = 2, words_per_event = 3;

}  // namespace

struct Regions::State {
  std::string events;
  CounterOptions options;
  std::shared_ptr<const CountLayout> layout;
  ForkDetector fork;
  std::atomic<bool> closed = false;

  std::mutex mutex;
  std::vector<Thread*> threads;
  std::map<std::string, Sums> ended;

  size_t event_words() const { return words_per_event * layout->rows.size(); }
  RegionTable table(bool by_thread);
  Counts counts(const uint64_t* words) const;
};

struct Regions::Thread {
  struct Region {
    explicit Region(size_t size) : tally(size) {}
    Tally tally;
    size_t open_scopes = 0;
  };
  struct Frame {
    Region* region;
    Sums inner;
  };

  explicit Thread(const std::shared_ptr<State>& state)
      : owner(state),
        counters(Counters::try_open(state->events, Target::this_thread(), state->options)),
        amounts(first_event_word + 2 * state->event_words()) {
    const std::lock_guard lock{state->mutex};
    state->threads.push_back(this);
  }

  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  ~Thread() {
    if (owner->fork.in_child()) return;
    const std::lock_guard lock{owner->mutex};
    for (const auto& [name, region] : regions) region.tally.add_to(owner->ended[name]);
    std::erase(owner->threads, this);
  }

  /// Null while the thread ends, and in a forked child, where the mutex may be held for ever.
  static Thread* of(const std::shared_ptr<State>& state);
  void enter(std::string_view name);
  void leave();

  const std::shared_ptr<State> owner;
  const int tid = gettid();
  std::optional<Counters> counters;
  std::map<std::string, Region, std::less<>> regions;  // grows under the owner's mutex
  std::vector<Frame> frames;
  size_t depth = 0;
  Sums amounts;
};

Regions::Thread* Regions::Thread::of(const std::shared_ptr<State>& state) {
  static thread_local bool ending = false;
  struct Own {
    std::vector<std::unique_ptr<Thread>> threads;
    ~Own() { ending = true; }
  };
  if (ending || state->fork.in_child()) return nullptr;
  static thread_local Own own;
  for (const auto& thread : own.threads)
    if (thread->owner == state) return thread.get();
  std::erase_if(own.threads, [](const auto& thread) { return thread->owner->closed.load(); });
  return own.threads.emplace_back(std::make_unique<Thread>(state)).get();
}

void Regions::Thread::enter(std::string_view name) {
  auto found = regions.find(name);
  if (found == regions.end()) {
    const std::lock_guard lock{owner->mutex};
    found = regions.try_emplace(std::string{name}, amounts.size()).first;
  }
  if (depth == frames.size()) frames.push_back({nullptr, Sums(owner->event_words())});
  Frame& frame = frames[depth++];
  frame.region = &found->second;
  frame.region->open_scopes++;
  std::fill(frame.inner.begin(), frame.inner.end(), 0);
  counters->begin_measurement();
}

void Regions::Thread::leave() {
  const Counts counts = counters->end_measurement();
  counters->leave_measurement();
  const Frame& frame = frames[--depth];
  const bool outermost = --frame.region->open_scopes == 0;
  const std::span<const CountCell> cells = CountLayout::cells(counts);
  const std::vector<CountRow>& rows = owner->layout->rows;
  bool whole = cells.size() == rows.size();
  for (size_t row = 0; whole && row < cells.size(); row++)
    whole = has_value(cells[row]) || cells[row].state == cell_never_scheduled || rows[row].failure;

  std::fill(amounts.begin(), amounts.end(), 0);
  amounts[calls_word] = 1;
  amounts[uncounted_word] = !whole;
  for (size_t word = 0; whole && word < frame.inner.size(); word++) {
    const CountCell& cell = cells[word / words_per_event];
    const uint64_t amount =
        std::array{cell.raw, cell.enabled, cell.running}[word % words_per_event];
    if (outermost) amounts[first_event_word + word] = amount;
    amounts[first_event_word + frame.inner.size() + word] =
        amount - std::min(amount, frame.inner[word]);
    if (depth > 0) frames[depth - 1].inner[word] += amount;
  }
  frame.region->tally.add(amounts);
}

Counts Regions::State::counts(const uint64_t* words) const {
  Counts result = CountLayout::make(layout);
  size_t row = 0;
  for (CountCell& cell : CountLayout::cells(result)) {
    cell = layout->cell(row++, words[0], words[1], words[2]);
    words += words_per_event;
  }
  return result;
}

RegionTable Regions::State::table(bool by_thread) {
  if (fork.in_child()) return {};
  std::map<std::pair<std::string, int>, Sums> all;
  {
    const std::lock_guard lock{mutex};
    for (const auto& [name, sums] : ended) all[{name, 0}] = sums;
    for (const Thread* thread : threads)
      for (const auto& [name, region] : thread->regions)
        region.tally.add_to(all[{name, by_thread ? thread->tid : 0}]);
  }
  RegionTable result;
  for (const auto& [key, sums] : all)
    if (sums[calls_word] > 0)
      result.regions.push_back({key.first, key.second, sums[calls_word], sums[uncounted_word],
                                counts(&sums[first_event_word]),
                                counts(&sums[first_event_word + event_words()])});
  return result;
}

Regions::Scope::Scope(Regions& regions, std::string_view name) noexcept
    : thread_(Thread::of(regions.state_)) {
  if (thread_) thread_->enter(name);
}

Regions::Scope::~Scope() {
  if (thread_) thread_->leave();
}

Regions::Regions(std::string events, const CounterOptions& options)
    : state_(std::make_shared<State>()) {
  Counters trial = options.allow_missing
                       ? Counters::try_open(events, Target::this_thread(), options)
                       : Counters{events, Target::this_thread(), options};
  state_->layout = std::make_shared<const CountLayout>(*CountLayout::of(trial.read()));
  state_->events = std::move(events);
  state_->options = options;
}

Regions::Regions(Regions&& other) noexcept = default;

Regions& Regions::operator=(Regions&& other) noexcept {
  Regions old{std::move(other)};
  std::swap(state_, old.state_);
  return *this;
}

// The descriptors go now, and a thread's memory when it first uses other regions, or ends.
Regions::~Regions() {
  if (!state_ || state_->fork.in_child()) return;
  const std::lock_guard lock{state_->mutex};
  for (Thread* thread : std::exchange(state_->threads, {})) thread->counters.reset();
  state_->closed = true;
}

RegionTable Regions::table() const { return state_->table(false); }
RegionTable Regions::by_thread() const { return state_->table(true); }

const RegionCounts& RegionTable::operator[](std::string_view name) const {
  for (const RegionCounts& region : regions)
    if (region.name == name) return region;
  fail(std::errc::invalid_argument, "no scope named '{}' has ended yet; check the name",
       printable(name));
}

}  // namespace libprof::inline v1
