// The list of self-tests, and running one on each kind of core.

#include <sched.h>

#include <algorithm>
#include <cerrno>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/check/test_run.hpp"

namespace libprof::inline v1 {
namespace {

struct KnownTest {
  std::string_view name;
  std::string_view title;
  void (*body)(TestRun&);
  bool needs_pmu = true;
};

// New tests go at the end, since users select them by number.
constexpr KnownTest known_tests[] = {
    {"instructions", "Instructions of a loop", test_instructions},
    {"branches", "Branches of a loop", test_branches},
    {"faults", "Page faults of fresh memory", test_faults, false},
    {"multiplexing", "Estimates of events that share counters", test_multiplexing},
    {"user-space-reads", "Counters read without a system call", test_user_space_reads},
    {"sample-shares", "Shares of samples in two loops", test_sample_shares, false},
    {"precise-addresses", "Code and data addresses of precise samples", test_precise_addresses},
    {"branch-stacks", "Sources and targets in branch stacks", test_branch_stacks},
    {"core-kinds", "Counts on each kind of core", test_core_kinds},
    {"top-down", "Shares of top-down's first level", test_top_down},
};

bool selects(const std::string& word, const SelfTest& test) {
  const std::string part = to_lower(trim(word));
  if (const auto number = parse_integer<unsigned>(part)) return number == test.number;
  // A whole name means that test alone, though other titles may hold the word.
  if (std::any_of(std::begin(known_tests), std::end(known_tests),
                  [&](const KnownTest& known) { return known.name == part; }))
    return test.name == part;
  return test.name.find(part) != std::string::npos ||
         to_lower(test.title).find(part) != std::string::npos;
}

/// The calling thread's CPUs, which it gets back at the end.
class Affinity {
 public:
  Affinity() {
    if (sched_getaffinity(0, bytes, original_.data()) != 0)
      fail_errno(errno, "cannot tell on which CPUs this thread may run");
  }
  Affinity(const Affinity&) = delete;
  Affinity& operator=(const Affinity&) = delete;
  ~Affinity() { sched_setaffinity(0, bytes, original_.data()); }

  /// Binds the thread to one of its CPUs among these, or among all. False if there is none.
  bool bind_within(const CpuList& cpus) const {
    std::vector<int> choices = {sched_getcpu()};
    choices.insert(choices.end(), cpus.begin(), cpus.end());
    return std::any_of(choices.begin(), choices.end(), [&](int cpu) {
      if (!CPU_ISSET_S(cpu, bytes, original_.data()) || (!cpus.empty() && !cpus.contains(cpu)))
        return false;
      std::vector<cpu_set_t> one(sets);
      CPU_SET_S(cpu, bytes, one.data());
      return sched_setaffinity(0, bytes, one.data()) == 0;
    });
  }

 private:
  static constexpr size_t sets = 65536 / CPU_SETSIZE;
  static constexpr size_t bytes = sets * sizeof(cpu_set_t);
  std::vector<cpu_set_t> original_ = std::vector<cpu_set_t>(sets);
};

/// Whether the error is one by which a kernel says that it lacks or forbids something. Any other,
/// such as EBADF, is a fault that must not pass for a skip.
bool means_lack(const Error& error) {
  constexpr int numbers[] = {EACCES, EBUSY,  EINVAL, ENODATA, ENODEV,    ENOENT,
                             ENOSPC, ENOSYS, ENXIO,  EPERM,   EOPNOTSUPP};
  return std::count(std::begin(numbers), std::end(numbers), error.code().value()) != 0;
}

/// Returns the reasons for what it could not measure.
std::vector<std::string> run_on_each_kind(const KnownTest& known, SelfTestResult& result) {
  const PmuCatalog pmus = PmuCatalog::from_sysfs();
  const std::vector<Pmu> cores = pmus.cores();
  if (cores.empty() && known.needs_pmu)
    return {"this machine shows no hardware PMU, as most virtual machines do not"};
  std::vector<std::optional<Pmu>> kinds{cores.begin(), cores.end()};
  if (kinds.empty()) kinds.emplace_back();

  const Affinity affinity;
  std::vector<std::string> reasons;
  for (const std::optional<Pmu>& core : kinds) {
    try {
      if (!affinity.bind_within(core ? core->cpus() : CpuList{}))
        skip_test(str_format("this thread may run on no CPU{}", core ? " of " + core->name() : ""));
      TestRun run{result, pmus, core};
      known.body(run);
    } catch (const Error& error) {
      if (!means_lack(error)) result.status = SelfTestResult::Status::failed;
      if (std::count(reasons.begin(), reasons.end(), error.what()) == 0)
        reasons.emplace_back(error.what());
    }
  }
  return reasons;
}

}  // namespace

std::vector<SelfTest> list_self_tests(std::span<const std::string> wanted,
                                      std::span<const std::string> unwanted) {
  std::vector<SelfTest> tests;
  std::vector<std::string> names;
  for (const KnownTest& known : known_tests) {
    names.emplace_back(known.name);
    tests.push_back({static_cast<unsigned>(names.size()), names.back(), std::string{known.title}});
  }
  for (const auto words : {wanted, unwanted})
    for (const std::string& word : words)
      if (std::none_of(tests.begin(), tests.end(),
                       [&](const SelfTest& test) { return selects(word, test); }))
        fail(std::errc::invalid_argument, "'{}' selects no test; choose from 1 to {}, or from {}",
             printable(word), tests.size(), join(names, ", "));
  std::erase_if(tests, [&](const SelfTest& test) {
    const auto is_it = [&](const std::string& word) { return selects(word, test); };
    return (!wanted.empty() && std::none_of(wanted.begin(), wanted.end(), is_it)) ||
           std::any_of(unwanted.begin(), unwanted.end(), is_it);
  });
  return tests;
}

SelfTestResult run_self_test(const SelfTest& test) {
  SelfTestResult result{.test = list_self_tests({&test.name, 1}).front()};
  try {
    result.reason = join(run_on_each_kind(known_tests[result.test.number - 1], result), "; ");
  } catch (const Error& error) {
    result.status = SelfTestResult::Status::failed;
    result.reason = error.what();
  }
  if (!result.figures.empty() && result.status != SelfTestResult::Status::failed)
    result.status = std::all_of(result.figures.begin(), result.figures.end(),
                                [](const SelfTestFigure& figure) { return figure.passed(); })
                        ? SelfTestResult::Status::passed
                        : SelfTestResult::Status::failed;
  return result;
}

}  // namespace libprof::inline v1
