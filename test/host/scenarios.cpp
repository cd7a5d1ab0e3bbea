// One thing that a host does, each time with the figures that it must still get.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <map>
#include <set>
#include <thread>

#include <libprof/recorder.hpp>
#include <libprof/recording.hpp>
#include <libprof/regions.hpp>

#include "test/host/host.hpp"

namespace libprof::test {
namespace {

constexpr size_t many = 1'000'000;

std::set<int> sampled_threads(const std::string& path) {
  std::set<int> tids;
  Recording recording{path};
  while (const auto record = recording.next())
    if (const auto sample = record->sample()) tids.insert(*sample->tid());
  return tids;
}

/// They wait for `run`, work, and stay until they are destroyed.
class WaitingThreads {
 public:
  WaitingThreads(int count, const std::function<void()>& work) : worked_(count) {
    for (int thread = 0; thread < count; thread++)
      threads_.emplace_back([this, work] {
        go_.wait();
        work();
        worked_.count_down();
        done_.wait();
      });
  }
  ~WaitingThreads() { done_.count_down(); }

  void run() {
    go_.count_down();
    worked_.wait();
  }

 private:
  std::latch go_{1}, worked_, done_{1};
  std::vector<std::jthread> threads_;
};

void thousand_threads() {
  limit_descriptors(1024);
  set_default_stack_size(256 << 10);
  Regions regions{"task-clock,minor-faults,major-faults"};
  WaitingThreads threads{1000, [&] {
                           const auto scope = regions.enter("request");
                           touch_pages(40);
                           use_cpu(1);
                         }};
  const SamplerOptions sampling{.period = 200'000, .ring_size = 1 << 19};
  ProfilerOptions options = quick_profiler();
  options.sampling = sampling;
  options.stacks = false;
  Profiler profiler{options};
  Recorder recorder{
      "cpu-clock", Target::this_process(), {.sampling = sampling, .build_ids = false}};
  Sampler sampler{"cpu-clock", Target::this_process(), sampling};
  Counters counters{"task-clock,minor-faults", Target::this_process()};
  counters.start();
  threads.run();
  counters.stop();

  CHECK_BETWEEN(HostFiles{}.open(700), 700, 700);
  const ProfileTable by_thread = profiler.stop().table({.keys = {"tid"}});
  CHECK_BETWEEN(by_thread.rows().size(), 980, 1001);
  recorder.finish();
  CHECK_BETWEEN(sampled_threads("perf.data").size(), 980, 1001);
  std::set<int> tids;
  sampler.flush([&](const Record& record) {
    if (const auto sample = record.sample()) tids.insert(*sample->tid());
  });
  CHECK_BETWEEN(tids.size(), 980, 1001);
  CHECK_BETWEEN(counters.read()[1].value(), 40'000, many);
  const RegionCounts requests = regions.table()["request"];
  CHECK(requests.calls == 1000 && requests.uncounted_calls == 0);
  CHECK_BETWEEN(requests.total[1].value(), 40'000, 79'000);
}

void closes_everything() {
  Profiler profiler{quick_profiler()};
  std::vector<std::string> finished;
  HostFiles files;
  Recorder recorder{"cpu-clock", Target::this_process(), {.on_file = [&](const std::string& path) {
                      files.check();  // so it has the host's descriptors
                      finished.push_back(path);
                    }}};
  Sampler sampler{"cpu-clock", Target::this_thread()};
  Regions regions{"page-faults"};
  Counters idle{"page-faults,task-clock"}, counting{"page-faults"};
  counting.start();
  {
    const auto interrupted = regions.enter("interrupted");
    files.close_everything();
    files.open(100);
  }
  {
    const auto scope = regions.enter("later");
    touch_pages(500);
  }
  use_cpu(100);

  CHECK(regions.table()["interrupted"].uncounted_calls == 1);
  CHECK_BETWEEN(regions.table()["later"].total[0].value(), 500, 900);
  CHECK_BETWEEN(idle.measure([] { touch_pages(500); })[0].value(), 500, 900);
  counting.stop();
  counting.start();
  CHECK(counting.read()[0].reason().find("closed") != std::string::npos);
  counting.reset();
  touch_pages(500);
  CHECK_BETWEEN(counting.read()[0].value(), 500, 900);
  try {
    sampler.drain([](const Record&) {});
    CHECK(!"a sampler without descriptors went on");
  } catch (const Error& error) {
    CHECK(error.code() == std::errc::bad_file_descriptor);
  }
  CHECK_BETWEEN(samples_in(profiler.stop(), "sym", "use_cpu"), 50, 200);
  CHECK_BETWEEN(recorder.finish().sampling.samples, 200, many);
  CHECK(finished.size() == 1 && sampled_threads(finished[0]) == std::set{getpid()});
  files.check();
}

void daemonises() {
  Regions regions{"page-faults"};
  std::optional<Counters> counters{std::in_place, "task-clock,page-faults"};
  {
    const auto scope = regions.enter("start-up");
  }
  in_child([&] {
    HostFiles files;
    files.close_everything();
    files.open(1000);
    counters.reset();
    files.keep(100);
    for (int request = 0; request < 10; request++) {
      const auto scope = regions.enter("request");
      touch_pages(100);
    }
    const RegionTable table = regions.table();
    CHECK(table.regions.size() == 1 && table["request"].calls == 10);
    CHECK_BETWEEN(table["request"].total[0].value(), 1000, 1900);
    files.check();
  });
  CHECK(regions.table().regions.size() == 1);
}

void runs_out_of_descriptors() {
  limit_descriptors(128);
  Regions regions{"page-faults"};
  HostFiles files;
  files.open(many);
  Profiler profiler{quick_profiler()};
  use_cpu(100);
  CHECK_BETWEEN(samples_in(profiler.take(), "sym", "use_cpu"), 50, 200);
  {
    const auto scope = regions.enter("during");
  }
  CHECK(regions.table()["during"].uncounted_calls == 1);

  files.keep(0);
  usleep(150'000);
  {
    const auto scope = regions.enter("after");
  }
  CHECK(regions.table()["after"].uncounted_calls == 0);
}

void ends_its_main_thread() {
  static Profiler profiler{quick_profiler()};
  static const Recorder recorder{"cpu-clock", Target::this_process()};
  static std::atomic<bool> worked = false;
  std::atexit([] { CHECK(worked && samples_in(profiler.stop(), "sym", "use_cpu") > 0); });
  std::thread{[] {
    usleep(600'000);
    use_cpu(50);
    worked = true;
  }}.detach();
  pthread_exit(nullptr);
}

void exits_inside_regions() {
  static std::atomic<int> step = 0;
  const auto await = [](int wanted) {
    while (step < wanted) usleep(1000);
  };
  // It runs after the destructor of the regions, like the flushing of a log.
  std::atexit([] {
    for (step = 2; step < 3;) usleep(1000);
  });
  static Regions regions{"task-clock,page-faults"};
  std::thread{[await] {
    {
      const auto scope = regions.enter("request");
      step = 1;
      await(2);
    }
    {
      const auto late = regions.enter("late");
    }
    CHECK(regions.table().regions.empty());
    step = 3;
  }}.detach();
  await(1);
  static const auto outlasts_the_threads_storage = regions.enter("main");
}

void has_small_stacks() {
  set_default_stack_size(64 << 10);
  std::thread{[] {
    Profiler profiler{{.events = "cpu-clock"}};
    use_cpu(100);
    CHECK_BETWEEN(samples_in(profiler.stop(), "sym", "use_cpu"), 50, 200);
  }}.join();
}

void forbids_private_tables() {
  sock_filter program[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  };
  const sock_fprog filter{std::size(program), program};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 && !has_private_tables());

  HostFiles files;
  {
    ProfilerOptions options = quick_profiler();
    options.profile.background_threads = false;  // so that no file is open between two calls
    Profiler profiler{options};
    use_cpu(100);
    profiler.pause();
    CHECK_BETWEEN(samples_in(profiler.take(), "sym", "use_cpu"), 50, 200);
    files.close_everything();
    files.open(64);
    try {
      profiler.stop();
      CHECK(!"a profiler without descriptors went on");
    } catch (const Error& error) {
      CHECK(error.code() == std::errc::bad_file_descriptor);
    }
  }
  files.keep(0);

  limit_descriptors(256);
  Regions regions{"task-clock,page-faults"};
  WaitingThreads threads{150, [&] { const auto scope = regions.enter("request"); }};
  threads.run();
  CHECK_BETWEEN(files.open(100), 100, 100);
  CHECK(regions.table()["request"].calls == 150);
  CHECK_BETWEEN(regions.table()["request"].uncounted_calls, 50, 149);
}

}  // namespace

bool run_scenario(std::string_view name) {
  const std::map<std::string_view, void (*)()> scenarios = {
      {"thousand-threads", thousand_threads},
      {"closes-everything", closes_everything},
      {"daemonises", daemonises},
      {"runs-out-of-descriptors", runs_out_of_descriptors},
      {"ends-its-main-thread", ends_its_main_thread},
      {"exits-inside-regions", exits_inside_regions},
      {"has-small-stacks", has_small_stacks},
      {"forbids-private-tables", forbids_private_tables},
  };
  const auto found = scenarios.find(name);
  if (found != scenarios.end()) found->second();
  return found != scenarios.end();
}

}  // namespace libprof::test
