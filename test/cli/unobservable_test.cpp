// Programs that the kernel takes all events off.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

std::string copy_with_mode(const ScratchFolder& folder, const std::string& from, mode_t mode) {
  const std::string path = folder.write("program", contents_of(from));
  EXPECT_EQ(chmod(path.c_str(), mode), 0);
  return path;
}

TEST(Unobservable, AProgramThatMayNotBeReadIsRefusedByEachTool) {
  const ScratchFolder folder;
  const std::string hidden = copy_with_mode(folder, find_program("true"), 0111);
  const std::string script = folder.write("script", "#!" + hidden + " -x\n");
  chmod(script.c_str(), 0755);
  for (const char* tool : {"stat", "record", "profile", "top"})
    for (const std::string& program : {hidden, script}) {
      const Outcome outcome = run_tool(tool, {"-e", "task-clock:u", program}, {.as_nobody = true});
      EXPECT_EQ(outcome.status, 1) << tool;
      EXPECT_THAT(outcome.err,
                  HasSubstr(hidden + "' as it starts, because it may be run but not read"));
    }
}

TEST(Unobservable, OneThatACommandGoesOnToRunShowsInItsCpuTime) {
  const ScratchFolder folder;
  const std::string hidden = copy_with_mode(folder, find_program("sh"), 0111);
  for (const std::string& shell : {hidden, find_program("sh")}) {
    const Outcome outcome = run_tool("stat",
                                     {"-e", "page-faults:u", "env", shell, "-c",
                                      "i=0; while [ $i != 200000 ]; do i=$((i + 1)); done"},
                                     {.as_nobody = true});
    EXPECT_EQ(outcome.err.find("the counts cover only") != std::string::npos, shell == hidden)
        << outcome;
  }
}

TEST(Unobservable, ASetuidProgramIsRefusedOnlyIfItChangesTheUser) {
  REQUIRE(geteuid() == 0, "needs two users");
  const ScratchFolder folder;
  const std::string program = copy_with_mode(folder, find_program("id"), 04755);
  REQUIRE(run({program, "-u"}, {.as_nobody = true}).out == "0\n", "setuid has no effect here");
  const Words arguments{"-e", "task-clock:u", program, "-u"};
  EXPECT_THAT(run_tool("stat", arguments, {.as_nobody = true}).err, HasSubstr("it is setuid"));
  EXPECT_EQ(run_tool("stat", arguments).out, "0\n");
}

}  // namespace
}  // namespace libprof::test
