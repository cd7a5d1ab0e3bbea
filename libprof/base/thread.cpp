#include "libprof/base/thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "libprof/base/blocked_signals.hpp"
#include "libprof/base/call_queue.hpp"
#include "libprof/base/caller.hpp"
#include "libprof/base/descriptor_table.hpp"
#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

/// libdw and the demangler take hundreds of KiB. Only the pages that are touched cost memory.
constexpr size_t thread_stack_size = size_t{8} << 20;

class ParentThread;

struct LibraryThreads {
  std::mutex mutex;  // for all below
  std::weak_ptr<ParentThread> parent;
  /// Threads count themselves, so this is never more than the kernel has.
  size_t running = 0;
};

constinit thread_local bool is_library_thread = false;

/// A pthread, with what it takes over from the thread that constructs this.
class NativeThread {
 public:
  NativeThread(const char* name, std::function<void()> body) : name_(name), body_(std::move(body)) {
    knows_cpus_ = sched_getaffinity(0, sizeof cpus_, &cpus_) == 0;
  }

  void start() {
    const BlockedSignals blocked;  // a thread starts with its creator's mask
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, thread_stack_size);
    const int error = pthread_create(&handle_, &attributes, run, this);
    pthread_attr_destroy(&attributes);
    if (error)
      fail(std::errc{error}, "cannot start the thread {}: {}; check 'ulimit -u'", name_,
           std::generic_category().message(error));
  }

  bool is_calling_thread() const { return pthread_equal(handle_, pthread_self()); }

  void join() const {
    const CancellationOff uncancelled;
    pthread_join(handle_, nullptr);
  }

 private:
  static void* run(void* self) noexcept {
    NativeThread& thread = *static_cast<NativeThread*>(self);
    const RaceReportsOff unchecked;
    is_library_thread = true;
    prctl(PR_SET_NAME, thread.name_);
    if (thread.knows_cpus_) sched_setaffinity(0, sizeof thread.cpus_, &thread.cpus_);
    DescriptorTable::set_for_calling_thread(thread.table_);
    count_running(1);
    thread.body_();
    count_running(-1);
    return nullptr;
  }

  static void count_running(int change) {
    LibraryThreads& threads = per_process<LibraryThreads>();
    const std::lock_guard lock{threads.mutex};
    threads.running += change;
  }

  const char* name_;
  std::function<void()> body_;
  DescriptorTable& table_ = DescriptorTable::of_calling_thread();
  cpu_set_t cpus_{};
  bool knows_cpus_ = false;
  pthread_t handle_{};
};

/// It takes no descriptor, since the host may have none left.
bool hosts_threads_have_ended() {
  // A main thread that has ended stays, as a zombie without an executable.
  if (char first = 0; readlink("/proc/self/exe", &first, 1) >= 0 || errno != ENOENT) return false;
  LibraryThreads& threads = per_process<LibraryThreads>();
  const std::lock_guard lock{threads.mutex};
  constexpr size_t links_of_any_folder = 2, zombie = 1;
  struct stat tasks{};
  return stat("/proc/self/task", &tasks) == 0 &&
         tasks.st_nlink == links_of_any_folder + zombie + threads.running;
}

/// The library's first thread, which lasts as long as any other. It creates threads on behalf of
/// the host's threads, whose children would inherit a profiler's perf events.
///
/// It also calls `exit` when only the library's threads are left, as the C library does when the
/// last thread ends. It shares the host's descriptor table, so the host's files stay open for
/// `exit` to flush.
class ParentThread {
 public:
  ParentThread() { thread_.start(); }
  ParentThread(const ParentThread&) = delete;
  ParentThread& operator=(const ParentThread&) = delete;
  ~ParentThread() {
    if (thread_.is_calling_thread()) return;  // inside its own `exit`
    calls_.close();
    thread_.join();
  }

  static std::shared_ptr<ParentThread> get() {
    LibraryThreads& threads = per_process<LibraryThreads>();
    const std::lock_guard lock{threads.mutex};
    std::shared_ptr<ParentThread> parent = threads.parent.lock();
    if (parent) return parent;
    parent = std::shared_ptr<ParentThread>(new ParentThread,
                                           [fork = ForkDetector{}](ParentThread* ended) {
                                             if (!fork.in_child()) delete ended;
                                           });
    threads.parent = parent;
    return parent;
  }

  void start(NativeThread& thread) {
    calls_.call([](void* child) { static_cast<NativeThread*>(child)->start(); }, &thread);
  }
  /// The thread sets its name when it first runs, and a listing of a target's threads relies on
  /// that name to leave it out.
  void wait_until_running() {
    calls_.call([](void*) {}, nullptr);
  }

 private:
  void run() {
    while (!calls_.serve(std::chrono::milliseconds{250}))
      if (hosts_threads_have_ended()) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  }

  CallQueue calls_;
  NativeThread thread_{"libprof-parent", [this] { run(); }};
};

}  // namespace

struct LibraryThread::State {
  NativeThread thread;
  std::shared_ptr<ParentThread> parent = ParentThread::get();
  ForkDetector fork{};
};

LibraryThread::LibraryThread() noexcept = default;
LibraryThread::LibraryThread(LibraryThread&& other) noexcept = default;
LibraryThread::~LibraryThread() { join(); }

LibraryThread& LibraryThread::operator=(LibraryThread other) noexcept {
  state_.swap(other.state_);
  return *this;
}

void LibraryThread::join() noexcept {
  if (state_ && !state_->fork.in_child()) state_->thread.join();
  state_.reset();
}

bool LibraryThread::is_calling_thread() const noexcept {
  return state_ && state_->thread.is_calling_thread();
}

LibraryThread start_thread(const char* name, std::function<void()> body) {
  std::unique_ptr<LibraryThread::State> state{new LibraryThread::State{{name, std::move(body)}}};
  if (is_library_thread)
    state->thread.start();
  else
    state->parent->start(state->thread);
  LibraryThread started;
  started.state_ = std::move(state);
  return started;
}

std::shared_ptr<void> prepare_to_start_threads() {
  const std::shared_ptr<ParentThread> parent = ParentThread::get();
  if (!is_library_thread) parent->wait_until_running();
  return parent;
}

unsigned usable_cpu_count() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return std::thread::hardware_concurrency();
  return static_cast<unsigned>(CPU_COUNT(&set));
}

}  // namespace libprof::inline v1
