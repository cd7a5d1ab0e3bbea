// usage: hostile-host SCENARIO | SEED
//
// Plays a program that links libprof, in the working folder. If all is well, it prints "survived".

#include "test/host/host.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

namespace libprof::test {
namespace {

constexpr const char* hosts_file = "hosts-file";
const std::string hosts_text(4096, 'x');

double thread_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

}  // namespace

void fail_check(std::string_view what, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: wrong: %s\n", file, line, std::string{what}.c_str());
  _exit(1);
}

void check_between(double value, double low, double high, const char* what, const char* file,
                   int line) {
  if (!(value >= low && value <= high))
    fail_check(what + (" is " + std::to_string(value)), file, line);
}

ProfilerOptions quick_profiler() {
  return {.events = "cpu-clock", .profile = {.detailed = false, .inlined_calls = false}};
}

uint64_t samples_in(const Profile& profile, const std::string& key, std::string_view value) {
  const ProfileTable table = profile.table({.keys = {key}, .children = true});
  for (const ProfileTable::Row& row : table.rows())
    if (row.keys[0].text == value) return row.total[0].samples;
  return 0;
}

extern "C" void use_cpu(double milliseconds) {
  for (const double end = thread_milliseconds() + milliseconds; thread_milliseconds() < end;)
    for (int i = 0; i < 50'000; i++) asm volatile("");
}

__attribute__((no_sanitize("address", "thread"))) void touch_pages(size_t count) {
  const size_t page = getpagesize(), size = count * page;
  auto* start = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(start, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += page) start[at] = 1;
  munmap(start, size);
}

void limit_descriptors(size_t count) {
  const rlimit limit{count, count};
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

void set_default_stack_size(size_t bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

bool has_private_tables() {
  bool has = false;
  std::thread{[&] {
    has = close_range(~0U, ~0U, CLOSE_RANGE_UNSHARE) == 0 || unshare(CLONE_FILES) == 0;
  }}.join();
  return has && !host_has_thread_sanitizer();
}

void in_child(const std::function<void()>& body) {
  // The sanitizers' own locks may be held at a fork, so there a hang says nothing of libprof.
  const bool sanitized = host_has_thread_sanitizer() || host_has_address_sanitizer();
  const pid_t child = fork();
  if (child == 0) {
    alarm(sanitized ? 10 : 100);
    body();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (sanitized && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
    std::fputs("a forked child hung\n", stderr);
  else
    CHECK_BETWEEN(status, 0, 0);
}

size_t HostFiles::open(size_t count) {
  for (size_t opened = 0; opened < count; opened++) {
    const bool is_epoll = files_.size() % 3 == 1;
    const int fd = is_epoll ? epoll_create1(0) : ::open(hosts_file, O_RDWR);
    if (fd < 0) return opened;
    files_.push_back({fd, is_epoll});
  }
  return count;
}

void HostFiles::check() const {
  for (const auto& [fd, is_epoll] : files_) {
    CHECK(fcntl(fd, F_GETFD) == 0);  // all of libprof's are close-on-exec
    if (is_epoll) continue;
    std::string text(2 * hosts_text.size(), '\0');
    CHECK(lseek(fd, 0, SEEK_CUR) == 0);
    text.resize(pread(fd, text.data(), text.size(), 0));
    CHECK(text == hosts_text);
  }
}

void HostFiles::keep(size_t count) {
  check();
  for (; files_.size() > count; files_.pop_back()) close(files_.back().fd);
}

void HostFiles::close_everything() {
  keep(0);
  closefrom(STDERR_FILENO + 1);
}

}  // namespace libprof::test

int main(int count, char** arguments) {
  using namespace libprof::test;
  if (count != 2) return 2;
  alarm(200);
  std::ofstream{hosts_file} << hosts_text;
  // It stays in the buffer until `exit`, which must still have the descriptor.
  std::setvbuf(stdout, nullptr, _IOFBF, BUFSIZ);
  std::puts("survived");
  if (!run_scenario(arguments[1]))
    run_random_host(
        std::stoul(arguments[1]),
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("hostile-plugin.so"));
}
