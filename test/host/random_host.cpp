// A host that makes, uses and destroys every kind of owner, while it forks, closes everything, runs
// out of descriptors and unloads a plug-in, and that ends in one of several ways. An owner that was
// robbed of its descriptors may fail. None may give a wrong number, or touch the host's files.

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include <libprof/output_file.hpp>
#include <libprof/recorder.hpp>
#include <libprof/recording.hpp>
#include <libprof/recording_writer.hpp>
#include <libprof/regions.hpp>
#include <libprof/tracer.hpp>

#include "test/host/host.hpp"

namespace libprof::test {
namespace {

/// Small enough for several within an ordinary user's limit of locked memory.
constexpr size_t ring_size = 128 << 10;

/// Uses an owner, and keeps it alive.
using Use = std::function<void()>;

struct Kind {
  const char* name;
  Use (*make)();
  /// Whether it goes on after the host has closed everything, and while no descriptor is free.
  bool survives_closing = false;
  bool has_private_table = false;
};

std::string new_path() {
  static int last = 0;
  return "file-" + std::to_string(getpid()) + "-" + std::to_string(++last);
}

void ignore_record(const Record&) {}

Use make_counters(const Target& target) {
  return [counters = std::make_shared<Counters>("task-clock,page-faults", target)] {
    CHECK_BETWEEN(counters->measure([] { touch_pages(100); })[1].value(), 100, 100'000);
  };
}

Use make_regions() {
  return [regions = std::make_shared<Regions>("page-faults")] {
    const std::string name = new_path();
    {
      const auto scope = regions->enter(name);
      touch_pages(100);
    }
    const RegionCounts counts = regions->table()[name];
    CHECK(counts.calls == 1);
    if (counts.uncounted_calls == 0) CHECK_BETWEEN(counts.total[0].value(), 100, 400);
  };
}

Use make_sampler() {
  return [sampler = std::make_shared<Sampler>("cpu-clock", Target::this_process(),
                                              SamplerOptions{.ring_size = ring_size})] {
    const uint64_t before = sampler->summary().samples;
    use_cpu(5);
    sampler->flush(ignore_record);
    CHECK(sampler->summary().samples > before);
  };
}

Use make_profiler() {
  ProfilerOptions options = quick_profiler();
  options.sampling = {
      .frequency = 1999, .call_graph = {CallGraph::Mode::fp}, .ring_size = ring_size};
  options.counted_events = "page-faults";
  return [profiler = std::make_shared<Profiler>(options)] {
    const std::string name = new_path();
    profiler->resume();
    {
      const auto label = profiler->label(name);
      use_cpu(8);
    }
    CHECK(samples_in(profiler->take(), "label", name) > 0);
    CHECK(profiler->counts()[0].has_value());
  };
}

Use make_recorder() {
  return
      [recorder = std::make_shared<Recorder>(
           "cpu-clock", Target::this_process(),
           RecorderOptions{
               .output = new_path(), .sampling = {.ring_size = ring_size}, .cache_folder = ""})] {
        const uint64_t before = recorder->summary().sampling.samples;
        use_cpu(5);
        recorder->switch_output();
        CHECK(recorder->summary().sampling.samples > before);
      };
}

Use make_tracer() {
  if (geteuid() != 0) return [] {};
  try {
    return [tracer = std::make_shared<Tracer>(Target::this_thread(),
                                              TracerOptions{.calls = {"getppid"}})] {
      getppid();
      tracer->drain([](const auto&) {});
    };
  } catch (const Error&) {
    return [] {};  // this kernel may not trace at all
  }
}

Use make_command() {
  return [command = std::make_shared<Command>(std::vector<std::string>{"sh", "-c", "exit 7"})] {
    CHECK(command->wait().status == 7);
  };
}

Use make_writer_and_reader() {
  Sampler sampler{"cpu-clock", Target::this_thread(), {.ring_size = ring_size}};
  const std::string path = new_path();
  auto writer = std::make_shared<RecordingWriter>(path, sampler.events());
  sampler.flush([&](const Record& record) { writer->write(record); });
  writer->end_round();
  return [writer, reader = std::make_shared<Recording>(path)] {
    reader->next();
    writer->finish();
  };
}

Use make_output_file() {
  return
      [file = std::make_shared<OutputFile>(new_path())] { file->write(std::string(100'000, 'y')); };
}

const Kind kinds[] = {
    {"thread's counters", [] { return make_counters(Target::this_thread()); }, true},
    {"process's counters", [] { return make_counters(Target::this_process()); }},
    {"regions", make_regions, true},
    {"sampler", make_sampler},
    {"profiler", make_profiler, true, true},
    {"recorder", make_recorder, true, true},
    {"tracer", make_tracer},
    {"command", make_command},
    {"writer and reader", make_writer_and_reader},
    {"output file", make_output_file},
};

class RandomHost {
 public:
  RandomHost(unsigned seed, std::string plugin) : random_(seed), plugin_(std::move(plugin)) {}

  void run(Regions& regions) {
    for (int thread = 0; thread < 12; thread++) servers_.emplace_back([&] { serve(regions); });
    for (int step = 0; step < 60; step++) {
      Owner& owner = owners_[below(std::size(owners_))];
      const size_t choice = below(20);
      if (choice < 8)
        make(owner);
      else if (choice < 12)
        use_all();
      else if (choice < 14)
        owner = {};
      else if (choice < 16)
        close_everything();
      else if (choice < 17)
        run_out();
      else if (choice < 19)
        fork_daemon(regions);
      else
        load_and_unload();
      files_.check();
    }
    const RegionCounts requests = regions.table()["request"];
    CHECK_BETWEEN(requests.total[0].value(), 5.0 * (requests.calls - requests.uncounted_calls),
                  1e9);
    CHECK(requests.uncounted_calls < requests.calls);
  }

  /// The owners are left to the static destructors, or to nobody.
  void end() {
    const size_t way = below(4);
    if (way == 0) return;
    if (way == 1) std::thread{[] { std::exit(0); }}.join();  // NOLINT(concurrency-mt-unsafe)
    stopping_ = true;
    for (std::thread& server : std::exchange(servers_, {})) server.join();
    // ThreadSanitizer has a thread that never ends.
    if (way == 2 && !host_has_thread_sanitizer()) pthread_exit(nullptr);
  }

  void destroy_owners() {
    for (Owner& owner : owners_) owner = {};
    files_.check();
  }

  void detach_servers() {
    for (std::thread& server : std::exchange(servers_, {})) server.detach();
  }

 private:
  struct Owner {
    const Kind* kind = nullptr;
    Use use;
    bool robbed = false;
  };

  size_t below(size_t limit) { return random_() % limit; }

  /// No program may close descriptors while another of its threads is in the middle of using them,
  /// but it may between two calls.
  void serve(Regions& regions) {
    const Tags tags{{"route", "/users"}};
    for (int request = 0; !stopping_; request++) {
      std::unique_lock lock{calling_};
      const auto tagged = tags.with("id", std::to_string(request)).apply();
      const auto scope = regions.enter("request");
      lock.unlock();
      touch_pages(5);
      usleep(20'000);
      lock.lock();
    }
  }

  void make(Owner& owner) {
    owner = {};
    const Kind& kind = kinds[below(std::size(kinds))];
    try {
      owner = {&kind, kind.make()};
    } catch (const Error& error) {
      if (!exhausted_) fail_check(error.what(), kind.name, 0);
    }
  }

  void use_all() {
    for (Owner& owner : owners_) try {
        if (owner.use) owner.use();
      } catch (const Error& error) {
        const bool excused = owner.robbed || exhausted_;
        if (!excused || owner.kind->has_private_table)
          fail_check(error.what(), owner.kind->name, 0);
        owner = {};
      }
  }

  /// Without private tables the library's threads use the host's at any time.
  void end_owners_that_share_the_table() {
    for (Owner& owner : owners_)
      if (owner.kind && owner.kind->has_private_table && !private_tables_) owner = {};
  }

  void close_everything() {
    if (!private_tables_ && plugin_stays_) return;
    end_owners_that_share_the_table();
    const std::lock_guard lock{calling_};
    files_.close_everything();
    for (Owner& owner : owners_) owner.robbed |= owner.kind && !owner.kind->survives_closing;
    files_.open(below(60));
    usleep(12'000);  // counters look at their high numbers once in a tick of the clock
  }

  void run_out() {
    if (!private_tables_ && plugin_stays_) return;
    end_owners_that_share_the_table();
    const size_t before = files_.size();
    files_.open(SIZE_MAX);
    files_.keep(files_.size() - std::min(below(4), files_.size()));
    exhausted_ = true;
    Owner& owner = owners_[below(std::size(owners_))];
    make(owner);
    end_owners_that_share_the_table();
    use_all();
    owner = {};
    exhausted_ = false;
    files_.keep(before);
  }

  void fork_daemon(Regions& regions) {
    const bool closes = below(2);
    const Kind& kind = kinds[below(std::size(kinds))];
    in_child([&] {
      if (closes) files_.close_everything();
      files_.open(50);
      {
        const auto scope = regions.enter("child");
      }
      CHECK(regions.table().regions.size() == 1 && regions.table()["child"].uncounted_calls == 0);
      destroy_owners();
      kind.make()();
      files_.check();
    });
  }

  void load_and_unload() {
    void* plugin = dlopen(plugin_.c_str(), RTLD_NOW);
    if (!plugin) fail_check(dlerror(), __FILE__, __LINE__);
    std::thread{reinterpret_cast<void (*)()>(dlsym(plugin, "run_plugin"))}.join();
    dlclose(plugin);
    plugin_stays_ = dlopen(plugin_.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
  }

  std::mt19937 random_;
  const std::string plugin_;
  const bool private_tables_ = has_private_tables();
  bool plugin_stays_ = false;  // with its profiler, as a unique symbol makes it
  bool exhausted_ = false;
  HostFiles files_;
  Owner owners_[5];
  std::mutex calling_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> servers_;
};

}  // namespace

void run_random_host(unsigned seed, const std::string& plugin) {
  // Low enough for the servers' regions to need keepers, and with room for the rings of each CPU.
  limit_descriptors(has_private_tables() ? 160 + 16 * std::thread::hardware_concurrency() : 1024);
  if (!host_has_address_sanitizer()) set_default_stack_size(128 << 10);
  static RandomHost* const host = new RandomHost{seed, plugin};
  static Regions regions{"page-faults,task-clock,minor-faults,major-faults"};
  if (seed % 2) std::atexit([] { host->destroy_owners(); });
  host->run(regions);
  host->end();
  host->detach_servers();
}

}  // namespace libprof::test
