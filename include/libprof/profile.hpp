#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/export.hpp>
#include <libprof/header_features.hpp>
#include <libprof/record.hpp>
#include <libprof/sample_filter.hpp>
#include <libprof/symbolizer.hpp>
#include <libprof/warning.hpp>

// Samples are told apart by keys, which have the names that `perf report --sort` gives them:
//
// - always kept: comm, pid, tid, tgid, dso, sym, and label, which a Profiler's threads set. As in
//   perf, pid is the thread and tgid its process.
// - kept if ProfileOptions::keys has them: srcline, srcfile, symoff, cpu, time; type, typeoff and
//   typecln, as in annotation.hpp; and for memory samples mem, snoop, tlb, locked, blocked,
//   local_weight, local_ins_lat, local_p_stage_cyc, symbol_daddr, dso_daddr, symbol_iaddr,
//   dcacheline, phys_daddr, data_page_size.
// - for branches: dso_from, dso_to, symbol_from, symbol_to, mispredict, in_tx, abort, cycles.
// - for tracepoints, kept if ProfileOptions::keys has them: trace, FIELD, EVENT.FIELD.

namespace libprof::inline v1 {

class Recording;
struct ProfileData;

/// How much of an event some samples stand for.
struct Weight {
  uint64_t samples = 0;
  /// The sum of their periods, which is what shares are taken of. It stops at UINT64_MAX.
  uint64_t period = 0;

  Weight& operator+=(const Weight& other) noexcept {
    samples += other.samples;
    period = other.period > UINT64_MAX - period ? UINT64_MAX : period + other.period;
    return *this;
  }
  bool operator==(const Weight&) const = default;
};

/// Which samples a Profile takes, and what it keeps of them.
struct ProfileOptions {
  SymbolOptions symbols{};
  /// Samples at other times or on other CPUs are left out. The other parts hide rows of tables, and
  /// leave the events' totals as they are.
  SampleFilter filter{};
  /// The keys that tables will use.
  std::vector<std::string> keys{};
  /// Keeps all that Profile::save can show: source lines, addresses, build ids, and when the
  /// samples were taken, to within a 256th of the run. With the key `type`, also the types'
  /// layouts. If absent, a Profiler keeps these, and others do not.
  std::optional<bool> detailed{};
  /// The width of one value of the key `time`.
  std::chrono::nanoseconds time_quantum = std::chrono::milliseconds{100};
  /// Whether stacks have a frame for each inlined call, which takes the debug information.
  bool inlined_calls = true;
  /// Counts each entry of the samples' branch stacks once, instead of the samples.
  bool branches = false;
  /// Takes each sample's weight, such as a load's latency, for its period; without one, 1.
  bool weighted = false;
  /// As in ReplayOptions.
  std::optional<size_t> max_stack{};
  bool background_threads = true;
  /// Called now and then while a recording is read, on the reading thread, with the share that is
  /// done, from 0 to 1.
  std::function<void(double)> progress{};
};

/// One event of a profile. A plain value.
struct ProfileEvent {
  std::string name;
  Weight total;
  bool has_stacks = false;
  /// As in RecordedEvent.
  size_t group_size = 0;
  std::string group_name;
  /// Whether its periods are nanoseconds, as a clock's are.
  bool is_time = false;
};

/// What a profile can be saved as.
enum class ProfileFormat {
  html,     ///< .html: an interactive page that needs no other file
  svg,      ///< .svg: a flame graph
  folded,   ///< .folded: a line for each stack
  pprof,    ///< .pb.gz
  firefox,  ///< .json, for the Firefox Profiler
};

/// The format that a path's suffix, or a format's name, stands for. Throws if there is none, or if
/// this build cannot write it.
LIBPROF_API ProfileFormat profile_format_of(std::string_view path);

/// For `Profile::save` and `save_difference`.
struct SaveOptions {
  /// If absent, the path's suffix decides.
  std::optional<ProfileFormat> format{};
  /// If empty, the recorded command, or else the name of the busiest thread.
  std::string title{};
  /// Text that the page shows as it is, such as the run's counts.
  std::string caption{};
  /// The page shows these beside the profile's own.
  Warnings warnings{};
  /// The index of the event that is shown first or, in .svg, .folded and .json, alone. If absent,
  /// the first that has samples.
  std::optional<size_t> event{};
  /// Whether the page quotes the hot lines of the source files that are on this machine.
  bool quote_source = true;
  /// Gives the text that the file has for a warning, as a tool does to name its own flags.
  std::function<std::string(const Warning&)> reword{};
};

/// One function of a call tree.
struct CallNode {
  /// Untrusted text, which lasts as long as the table. An address, if there is no name.
  std::string_view function;
  bool inlined = false;
  /// 0 for a root. A node's children follow it, the heaviest first.
  size_t depth = 0;
  /// The stacks that pass through it, and those that end in it.
  Weight total;
  Weight self;
  bool in_kernel = false;
};

/// For `ProfileTable::call_tree`.
struct CallTreeOptions {
  /// Whether a node's children are what it calls, or else its callers.
  bool top_down = true;
  /// Leaves out the nodes below this share, from 0 to 1, of the event's total.
  double min_share = 0;
  /// And those below this share of their parent's total.
  double min_share_of_parent = 0;
};

/// For `Profile::table`.
struct ProfileTableOptions {
  std::vector<std::string> keys = {"comm", "dso", "sym"};
  /// Indexes of the events that get a column. The first orders the rows, and gives the call trees.
  std::vector<size_t> events = {0};
  /// Whether callers get rows too, and rows are ordered by their totals.
  bool children = false;
};

/// A profile's samples, summed by keys. An immutable value that keeps its profile alive: any thread
/// may read it.
class LIBPROF_API ProfileTable {
 public:
  struct Key {
    /// Untrusted text, which lasts as long as the table.
    std::string_view text;
    /// For a symbol.
    bool in_kernel = false;
  };
  /// Its spans last as long as the table.
  struct Row {
    /// One for each of the options' keys.
    std::span<const Key> keys;
    /// One for each of the options' events: the samples that were taken here.
    std::span<const Weight> self;
    /// With `children`, also those that were taken in what it calls, each counted once however deep
    /// the recursion.
    std::span<const Weight> total;
  };

  /// The heaviest first.
  std::span<const Row> rows() const& noexcept;

  /// The stacks of a row, in depth-first order. Samples that were taken in it give their whole
  /// stack, and the others the part that leads on from it. Throws if there is no such row.
  std::vector<CallNode> call_tree(size_t row, const CallTreeOptions& options = {}) const&;

  // Their results would outlive a temporary table: give it a name.
  void rows() const&& = delete;
  void call_tree(size_t row, const CallTreeOptions& options = {}) const&& = delete;

 private:
  friend class Profile;
  class State;
  explicit ProfileTable(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

/// Samples, summed by thread and stack. Its memory follows the distinct stacks, not the samples. An
/// immutable value that is cheap to copy: any thread may read it.
class LIBPROF_API Profile {
 public:
  /// Reads the rest of a recording. Throws for an unknown key, for a filter or branches that the
  /// samples cannot serve, and as Recording and Replay do.
  explicit Profile(Recording& recording, const ProfileOptions& options = {});

  /// The sum of some profiles. Events of one name become one, the runs follow each other in time,
  /// and what a profile's filter hides is left out. It keeps what all of them kept, but no fields
  /// of tracepoints. Throws if there are none.
  static Profile merge(std::span<const Profile> profiles);

  /// The span lasts as long as any copy of the profile; a temporary one gives a copy instead.
  std::span<const ProfileEvent> events() const& noexcept;
  std::vector<ProfileEvent> events() const&& { return {events().begin(), events().end()}; }
  /// The samples that the kernel could not record.
  uint64_t lost() const noexcept;
  /// What is missing from the profile, as Replay::warnings gives it.
  Warnings warnings() const;

  /// Throws for an event or a key that the profile does not have.
  ProfileTable table(const ProfileTableOptions& options = {}) const;

  /// Writes the samples that the filter lets through to a file, or for "-" to standard output. See
  /// ProfileOptions::detailed. Throws as `profile_format_of` does, for an event that it lacks, and
  /// if the file cannot be written. It is an `OutputFile`: private, and replaced whole or not at
  /// all.
  void save(const std::string& path, const SaveOptions& options = {}) const;

 private:
  friend class ProfileBuilder;
  friend struct ProfileData;
  explicit Profile(std::shared_ptr<const ProfileData> data) : data_(std::move(data)) {}
  std::shared_ptr<const ProfileData> data_;
};

/// Makes a Profile of records as they come, as from a Sampler. Its rules on threads and forks are
/// those of a Replay.
class LIBPROF_API ProfileBuilder {
 public:
  /// For these events of this machine as it runs. Throws as Profile's constructor does.
  explicit ProfileBuilder(std::span<const RecordedEvent> events,
                          const ProfileOptions& options = {});
  /// For the records of a recording, which must outlive it.
  explicit ProfileBuilder(const Recording& recording, const ProfileOptions& options = {});
  explicit ProfileBuilder(const Recording&&, const ProfileOptions& = {}) = delete;
  ProfileBuilder(ProfileBuilder&& other) noexcept;
  ProfileBuilder& operator=(ProfileBuilder&& other) noexcept;
  ~ProfileBuilder();

  /// Takes every record, in time order. Throws as Replay::apply does.
  void add(const Record& record);
  /// What has been added so far. More may be added afterwards.
  Profile snapshot();

 private:
  friend class BuilderAccess;
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v1
