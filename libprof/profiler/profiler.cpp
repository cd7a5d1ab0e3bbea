#include <unistd.h>

#include <algorithm>
#include <future>

#include <libprof/counters.hpp>
#include <libprof/profiler.hpp>

#include "libprof/base/clock.hpp"
#include "libprof/base/end_flag.hpp"
#include "libprof/base/fail.hpp"
#include "libprof/base/stage.hpp"
#include "libprof/profiler/live_profile.hpp"
#include "libprof/profiler/profiler_events.hpp"

namespace libprof::inline v1 {
namespace {

/// At a low frequency these rounds cost more than the samples do. Other processes get more of them,
/// since they may end and take their files along.
constexpr int own_round_milliseconds = 250;
constexpr int other_round_milliseconds = 100;
/// Up to 64 MiB wait while a large program's names are read. After that the rings fill up.
constexpr size_t profiler_batch_bytes = 256 << 10;
constexpr size_t most_profiler_batches = 256;
/// A sampler gives a record by the second round that begins this long after it was written.
constexpr uint64_t longest_hold = 100'000'000;

}  // namespace

/// One thread empties the rings, and never waits for a file. The other sums.
class Profiler::State {
 public:
  State(const Target& target, const ProfilerOptions& options) : enabled_(options.sampling.enabled) {
    // The threads come first, so that they do not inherit events that are opened on this process.
    std::unique_lock lock{mutex_};
    summing_.emplace("libprof-profile", most_profiler_batches, [this](Batch& batch) {
      if (!batch.records.empty() || !batch.labels.empty()) profile_->add(batch);
      if (batch.then) batch.then();
    });
    summing_->push(batch_);  // starts its thread
    collector_ =
        start_thread("libprof-collect", [this, own = target.ids() == std::vector{getpid()}] {
          collect(own ? own_round_milliseconds : other_round_milliseconds);
        });
    try {
      open(target, options);
    } catch (...) {
      ended_ = true;
      lock.unlock();
      collector_.join();
      throw;
    }
  }

  ~State() {
    {
      const std::lock_guard lock{mutex_};
      end();
    }
    collector_.join();
  }

  void set_enabled(bool enabled) {
    const auto lock = locked();
    if (!ended_) turn(enabled);
  }

  Profile take(double share_to_keep) {
    auto lock = locked();
    if (last_) return *last_;
    std::future<Profile> profile = request(share_to_keep, nullptr);
    lock.unlock();
    return profile.get();
  }

  Profile stop(const CommandResult* command) {
    const auto lock = locked();
    if (last_) return *last_;
    if (!ended_) turn(false);
    end();
    last_ = request(1, command).get();
    if (counters_) last_counts_ = counters_->read();
    counters_.reset();
    sampler_.reset();
    summing_.reset();
    profile_.reset();
    return *last_;
  }

  Counts counts() {
    const auto lock = locked();
    return counters_ ? counters_->read() : last_counts_;
  }

  LabelLog labels;

 private:
  using Batch = LiveProfile::Batch;

  void open(const Target& target, const ProfilerOptions& options) {
    sampler_.emplace(open_profiler_events(target, options, notes_));
    const uint64_t began = monotonic_now();
    if (options.counted_events) {
      counters_.emplace(open_profiler_counters(target, options, *sampler_));
      if (enabled_ && target.kind() != Target::Kind::command) counters_->start();
    }
    profile_.emplace(*sampler_, target, options);
    if (enabled_) submit([this, began] { profile_->set_enabled(true, began); });
  }

  std::unique_lock<std::mutex> locked() {
    if (labels.in_forked_child()) refuse_after_fork("a profiler");
    return std::unique_lock{mutex_};
  }

  void collect(int milliseconds) {
    std::unique_lock lock{mutex_};
    for (uint64_t marked = 0; !ended_;) {
      ended_flag_.wait(*sampler_, lock, milliseconds);
      if (ended_) return;
      try {
        const uint64_t now = monotonic_now();
        sampler_->drain(keep_);
        if (now - marked >= longest_hold)
          settled_ = std::max(std::exchange(marked, now), longest_hold) - longest_hold;
        submit();
      } catch (const std::exception&) {
        failure_ = std::current_exception();
        end();
      }
    }
  }

  /// Labels are taken after the records, so that they are complete up to each record's time.
  void submit(std::function<void()> then = nullptr) {
    labels.take(batch_.labels);
    if (batch_.records.empty() && batch_.labels.empty() && !then) return;
    batch_.settled = settled_;
    batch_.then = std::move(then);
    summing_->push(batch_);
  }

  void turn(bool on) {
    if (enabled_ == on) return;
    if (!on && counters_) counters_->stop();
    if (!on) sampler_->stop();
    const uint64_t stopped = monotonic_now();
    sampler_->flush(keep_);
    submit([this, on, time = on ? monotonic_now() : stopped] { profile_->set_enabled(on, time); });
    if (on) sampler_->start();
    if (on && counters_) counters_->start();
    enabled_ = on;
  }

  std::future<Profile> request(double share_to_keep, const CommandResult* command) {
    if (failure_) std::rethrow_exception(failure_);
    const uint64_t now = monotonic_now();
    sampler_->flush(keep_);
    const auto task = std::make_shared<std::packaged_task<Profile()>>(
        [this, now, share_to_keep, lines = warnings(command)] {
          return profile_->snapshot(now, lines, share_to_keep);
        });
    std::future<Profile> profile = task->get_future();
    submit([task] { (*task)(); });
    return profile;
  }

  Warnings warnings(const CommandResult* command) const {
    Warnings lines = (command ? sampler_->summary(*command) : sampler_->summary()).warnings;
    if (counters_) lines.add_all(counters_->warnings());
    lines.add_all(notes_);
    labels.add_warnings(lines);
    return lines;
  }

  void end() noexcept {
    ended_ = true;
    labels.close();
    ended_flag_.raise();
  }

  const EndFlag ended_flag_{"profiler"};
  std::optional<LiveProfile> profile_;  // the summing thread's
  std::thread collector_;

  std::mutex mutex_;  // for all below
  bool enabled_;
  bool ended_ = false;
  Warnings notes_;
  std::optional<Stage<Batch>> summing_;
  std::optional<Sampler> sampler_;
  std::optional<Counters> counters_;
  Batch batch_;
  uint64_t settled_ = 0;
  const Sampler::Visitor keep_ = [this](const Record& record) {
    batch_.records.insert(batch_.records.end(), record.bytes().begin(), record.bytes().end());
    if (batch_.records.size() >= profiler_batch_bytes) submit();
  };
  std::exception_ptr failure_;
  std::optional<Profile> last_;
  Counts last_counts_;
};

Profiler::Label::Label(LabelLog& log, std::string_view text)
    : log_(log), tid_(calling_thread_id()), text_(log.begin(tid_, text)) {}

Profiler::Label::~Label() { log_.end(tid_, text_); }

Profiler::Profiler(const ProfilerOptions& options) : Profiler(Target::this_process(), options) {}

Profiler::Profiler(const Target& target, const ProfilerOptions& options)
    : state_(std::make_unique<State>(target, options)) {}

Profiler::Profiler(Profiler&& other) noexcept = default;

Profiler& Profiler::operator=(Profiler&& other) noexcept {
  Profiler taken{std::move(other)};
  state_.swap(taken.state_);
  return *this;
}

Profiler::~Profiler() {
  // A forked child has none of the threads, and a copy of whatever locks they held.
  if (state_ && state_->labels.in_forked_child())
    state_.release();  // NOLINT(bugprone-unused-return-value)
}

void Profiler::pause() { state_->set_enabled(false); }
void Profiler::resume() { state_->set_enabled(true); }
Profiler::Label Profiler::label(std::string_view text) { return {state_->labels, text}; }
Profile Profiler::snapshot() { return state_->take(1); }

Profile Profiler::take(double share_to_keep) {
  if (!(share_to_keep >= 0 && share_to_keep <= 1))
    fail(std::errc::invalid_argument, "a profiler cannot keep {} of its sums; give 0 to 1",
         share_to_keep);
  return state_->take(share_to_keep);
}

Profile Profiler::stop() { return state_->stop(nullptr); }
Profile Profiler::stop(const CommandResult& command) { return state_->stop(&command); }
Counts Profiler::counts() { return state_->counts(); }

}  // namespace libprof::inline v1
