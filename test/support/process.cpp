#include "test/support/process.hpp"

#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace libprof::test {
namespace {

void drop_privileges() {
  constexpr uid_t nobody = 65534;
  if (geteuid() != 0) return;
  if (setgroups(0, nullptr) != 0 || setgid(nobody) != 0 || setuid(nobody) != 0) _exit(126);
  prctl(PR_SET_DUMPABLE, 1);  // cleared by setuid, and needed to observe oneself
}

void redirect(int fd, const std::string& path, int flags) {
  const int file = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (file < 0 || dup2(file, fd) < 0) _exit(126);
}

int wait_for(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\n--- out\n"
                << outcome.out.substr(0, 4000) << "\n--- err\n"
                << outcome.err.substr(0, 4000);
}

Process::Process(const Words& command, const RunOptions& options) : pid_(fork()) {
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  redirect(STDIN_FILENO, options.input, O_RDONLY);
  redirect(STDOUT_FILENO, home_ / ".out", O_WRONLY | O_CREAT);
  redirect(STDERR_FILENO, home_ / ".err", O_WRONLY | O_CREAT);
  if (chdir((options.folder.empty() ? home_.path() : options.folder).c_str()) != 0) _exit(126);
  setenv("HOME", home_.path().c_str(), 1);
  setenv("DEBUGINFOD_URLS", "", 1);
  for (const std::string& setting : options.environment) putenv(const_cast<char*>(setting.c_str()));
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  if (options.as_nobody) {
    // The build folder may lie where nobody cannot look.
    const int program = open(words[0], O_RDONLY | O_CLOEXEC);
    drop_privileges();
    fexecve(program, words.data(), environ);
  }
  execvp(words[0], words.data());
  _exit(127);
}

Process::~Process() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  wait_for(pid_);
}

Outcome Process::output() const {
  return {.out = contents_of(home_ / ".out"), .err = contents_of(home_ / ".err")};
}

Outcome Process::wait() {
  const int status = wait_for(std::exchange(pid_, -1));
  Outcome outcome = output();
  outcome.status = status;
  return outcome;
}

Outcome run(const Words& command, const RunOptions& options) {
  return Process{command, options}.wait();
}

Outcome run_tool(const std::string& name, Words arguments, const RunOptions& options) {
  arguments.insert(arguments.begin(), tool_path(name));
  return run(arguments, options);
}

void as_nobody(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    drop_privileges();
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure());
  }
  EXPECT_EQ(wait_for(child), 0) << "without privileges";
}

bool eventually(const std::function<bool()>& condition) {
  for (int attempt = 0; attempt < 4000; attempt++) {
    if (condition()) return true;
    usleep(5000);
  }
  return false;
}

}  // namespace libprof::test
