#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/attr.hpp>
#include <libprof/cpu_list.hpp>
#include <libprof/error.hpp>
#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// Where the value of one term, such as `umask`, goes in an attr. A plain value.
struct LIBPROF_API PmuFormat {
  std::string name;
  unsigned config = 0;  ///< the index for `Attr::config`
  uint64_t mask = 0;    ///< the value's bits are spread over these, from the lowest up

  /// Reads the notation of sysfs, such as "config:0-7,32-35". Throws if it is malformed.
  static PmuFormat parse(std::string name, std::string_view bits);
  /// In the notation that `parse` reads.
  std::string bits() const;

  uint64_t max_value() const noexcept;
  /// Replaces the term's bits. Throws, giving the maximum, if the value does not fit.
  void encode(Attr& attr, uint64_t value) const;
  uint64_t decode(const Attr& attr) const;
};

/// An event that a PMU knows by name. A plain value.
struct LIBPROF_API NamedEvent {
  enum class Source { sysfs, table, libpfm };

  std::string name{};
  std::string terms{};  ///< such as "event=0xcd,umask=0x1,ldlat=3"
  std::string description{};
  std::string long_description{};
  std::string topic{};
  std::string unit{};  ///< of the count times `scale`
  double scale = 1;
  bool per_package = false;  ///< every CPU of a package reads the same counter
  bool snapshot = false;     ///< a level, such as a temperature: readings are not subtracted
  bool deprecated = false;
  std::string metric_name{};  ///< of a formula that the table attaches to this event
  std::string metric_expression{};
  Source source = Source::sysfs;

  /// The terms whose value is `?`, which the user must give.
  std::vector<std::string> parameters() const;
};

/// A formula over events, as text; <libprof/metric.hpp> evaluates it. A plain value.
struct MetricDefinition {
  std::string name{};
  std::string expression{};  ///< in perf's expression language
  std::string description{};
  std::string long_description{};
  std::vector<std::string> groups{};  ///< such as "TopdownL1"
  std::string unit{};                 ///< of the expression's value times `scale`
  double scale = 1;
  std::string threshold{};   ///< an expression that is not zero when the value deserves attention
  std::string pmu{};         ///< the core PMU that it is about, on a hybrid machine
  bool group_events = true;  ///< whether its events may be counted as a group
};

/// What a PMU counts, which decides where its events can be opened.
enum class PmuKind {
  core,        ///< a CPU's own counters
  uncore,      ///< shared by several CPUs: counts system-wide only, on the PMU's own CPUs
  software,    ///< the kernel's counters
  tracepoint,  ///< also the kprobe and uprobe PMUs
  breakpoint,
  other,  ///< hardware that follows a task or a CPU, such as msr or intel_pt
};

/// What a kernel, or one of its PMUs, may turn out to lack when an event is opened.
enum class PmuFeature {
  exclude_guest,  ///< and exclude_host
  read_lost,      ///< PERF_FORMAT_LOST
  inherit_thread,
  build_id,
  cgroup,
  ksymbol,  ///< and bpf_event
  text_poke,
  defer_callchain,
};

/// All that makes a PMU, for one that is built in memory.
struct PmuDescription {
  std::string name{};
  uint32_t type = 0;
  PmuKind kind = PmuKind::other;
  std::string alias{};
  std::string identifier{};
  CpuList cpus{};
  std::map<std::string, std::string> capabilities{};
  std::vector<PmuFormat> formats{};
  std::vector<NamedEvent> events{};
};

/// A source of events. A cheap handle: copies share their state and outlive the catalog, and any
/// thread may call any member. Formats, capabilities and events are read on first use, so those
/// members throw, naming the file, if it is malformed.
class LIBPROF_API Pmu {
 public:
  /// A PMU in memory, for tests.
  explicit Pmu(PmuDescription description);

  const std::string& name() const noexcept;
  /// A second name that the kernel gives it, or empty.
  const std::string& alias() const;
  /// The hardware's version, by which tables choose its events, or empty.
  const std::string& identifier() const;
  /// For `perf_event_attr::type`.
  uint32_t type() const noexcept;
  PmuKind kind() const noexcept;
  bool is_core() const noexcept { return kind() == PmuKind::core; }
  bool is_uncore() const noexcept { return kind() == PmuKind::uncore; }
  /// Whether it is one of several core PMUs, each for some of the CPUs.
  bool is_hybrid() const noexcept;
  /// Whether `name//` is an event by itself.
  bool is_selectable() const noexcept;
  /// Whether it writes a hardware trace to an AUX area.
  bool is_auxtrace() const noexcept;
  /// The highest `precise_ip`, if the kernel says.
  std::optional<unsigned> max_precise() const;
  /// What `config` holds before an event's terms apply.
  uint64_t default_config() const;
  /// From `cpus` or `cpumask`. Empty if the PMU serves every CPU.
  const CpuList& cpus() const noexcept;
  const std::map<std::string, std::string>& capabilities() const;

  /// Sorted by name.
  const std::vector<PmuFormat>& formats() const;
  /// Ignores letter case.
  std::optional<PmuFormat> format(std::string_view name) const;

  /// From sysfs and from the vendor's table or libpfm4, sorted by name.
  std::vector<NamedEvent> events() const;
  /// Ignores letter case. Looks in sysfs first, and loads a table only if the name is not there.
  std::optional<NamedEvent> event(std::string_view name) const;

  /// Whether the kernel has refused it when an event of this catalog was opened.
  bool lacks(PmuFeature feature) const noexcept;

  struct State;

 private:
  friend struct StateAccess;
  explicit Pmu(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

/// Where a PmuCatalog finds vendors' event names.
struct CatalogOptions {
  /// Chooses the vendor's tables, such as "GenuineIntel-6-8F-4". By default $LIBPROF_CPUID or
  /// $PERF_CPUID, and then this machine's if the tree is /sys.
  std::string cpu_id{};
  /// Folders and files of vendors' tables. By default $LIBPROF_EVENT_PATH, and then libprof/events
  /// in the user's and the system's data folders.
  std::optional<std::vector<std::string>> table_path{};
  /// Whether libpfm4 supplies the names that no table has. It does so only for /sys.
  bool libpfm = true;
};

/// The PMUs of one machine. A cheap handle: copies share their state, and any thread may call any
/// member. Nothing is read until it is needed; a member that then meets a malformed file throws,
/// naming it.
class LIBPROF_API PmuCatalog {
 public:
  /// From /sys, or a captured copy of it that has bus/event_source/devices. Throws if a copy lacks
  /// that folder.
  static PmuCatalog from_sysfs(std::string root = "/sys", CatalogOptions options = {});
  /// A machine in memory, for tests. It has tables only if `options` names a path.
  static PmuCatalog from_descriptions(std::vector<PmuDescription> pmus,
                                      CatalogOptions options = {});

  /// Empty for a catalog in memory.
  const std::string& sysfs_root() const noexcept;
  /// Empty if it is unknown.
  const std::string& cpu_id() const;

  /// Sorted by name, with numbered boxes in numeric order.
  std::vector<Pmu> all() const;
  /// None in most virtual machines, and several on a hybrid machine, the big cores first.
  std::vector<Pmu> cores() const;
  /// By name or alias, ignoring letter case.
  std::optional<Pmu> find(std::string_view name) const;
  std::optional<Pmu> find_type(uint32_t type) const;
  /// The PMUs that `pattern` means in an event string: a name, a glob, or a name without `uncore_`
  /// or without the box's number.
  std::vector<Pmu> match(std::string_view pattern) const;

  /// The metrics of the vendor's tables.
  const std::vector<MetricDefinition>& table_metrics() const;
  /// The tables that were found for this CPU.
  const std::vector<std::string>& table_files() const;

  struct State;

 private:
  friend struct StateAccess;
  explicit PmuCatalog(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace libprof::inline v1
