// Runs a command on a modelled machine: among that machine's files, and with perf_event_open
// answering as its kernel does. See ../README.md.

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <system_error>

#include "supervisor.hpp"

namespace stand_in {
namespace {

constexpr int cannot_run_here = 77;

/// The model's CPUs 0 and 1 are played by the real ones. Its others stay idle.
std::set<int> confine_to_cpus(const Model& model) {
  std::set<int> cpus;
  cpu_set_t wanted, granted;
  CPU_ZERO(&wanted);
  for (const int cpu : {0, 1})
    if (model.online.contains(cpu)) {
      cpus.insert(cpu);
      CPU_SET(cpu, &wanted);
    }
  if (sched_setaffinity(0, sizeof wanted, &wanted) != 0 ||
      sched_getaffinity(0, sizeof granted, &granted) != 0 || !CPU_EQUAL(&wanted, &granted))
    throw std::system_error{EINVAL, std::generic_category(), "cannot run on CPUs 0 and 1"};
  return cpus;
}

int run(const Model& model, char** command) {
  std::set<int> cpus = confine_to_cpus(model);
  int paranoid = 2;
  std::ifstream{"/proc/sys/kernel/perf_event_paranoid"} >> paranoid;
  const bool privileged = !model.unprivileged && (geteuid() == 0 || paranoid < 2);
  if (syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILES, 0, 0) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot compare descriptors with kcmp"};
  mount_files(model);
  if (!model.cpuid.empty())
    for (const char* name : {"LIBPROF_CPUID", "PERF_CPUID"}) setenv(name, model.cpuid.c_str(), 1);

  std::array<int, 2> up{}, down{};
  if (pipe2(up.data(), O_CLOEXEC) != 0 || pipe2(down.data(), O_CLOEXEC) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot make a pipe"};
  int number = -1;
  const int child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    number = install_filter();
    if (write(up[1], &number, sizeof number) < 0 || read(down[0], &number, 1) != 1) _exit(1);
    execvp(command[0], command);
    perror(command[0]);
    _exit(127);
  }
  const int listener = read(up[0], &number, sizeof number) > 0 ? borrow(child, number) : -1;
  if (listener < 0 || write(down[1], "", 1) < 0)
    throw std::system_error{errno, std::generic_category(),
                            "cannot get seccomp's notifications, as Linux 5.19 gives them"};

  signal(SIGINT, SIG_IGN);
  const char* log_path = getenv("STAND_IN_LOG");
  FILE* log = log_path ? fopen(log_path, "ae") : nullptr;
  Supervisor{model, std::move(cpus), privileged, listener, log}.serve(child);
  if (log) fclose(log);
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace
}  // namespace stand_in

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error{"expected a machine's file and a command"};
  return stand_in::run(stand_in::load_model(argv[1]), argv + 2);
} catch (const std::exception& error) {
  fprintf(stderr, "on-machine: %s\n", error.what());
  return dynamic_cast<const std::system_error*>(&error) ? stand_in::cannot_run_here : 2;
}
