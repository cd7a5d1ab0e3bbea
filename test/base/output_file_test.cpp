#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <libprof/output_file.hpp>

#include "libprof/base/files.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void replace_with(const std::string& path, std::string_view text,
                  const OutputFileOptions& options = {}) {
  OutputFile file{path, options};
  file.write(text);
  file.commit();
}

mode_t permissions_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status.st_mode & 0777;
}

TEST(OutputFile, LeavesTheEarlierFileUntilItIsCommitted) {
  const ScratchFolder folder;
  const std::string path = folder.write("page", "the earlier one");
  OutputFile{path}.write("abandoned");
  OutputFile file{path};
  file.write("new");
  EXPECT_EQ(contents_of(path), "the earlier one");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("page"));
  file.commit();
  file.write(" and more");
  EXPECT_EQ(contents_of(path), "new and more");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("page"));
}

TEST(OutputFile, LeavesNothingWhenItsProcessIsKilled) {
  const ScratchFolder folder;
  const std::string path = folder.write("page", "good");
  for (const int signal : {SIGINT, SIGKILL}) {
    const pid_t child = fork();
    if (child == 0) {
      OutputFile file{path};
      file.write("half");
      std::signal(SIGINT, SIG_DFL);
      raise(signal);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WTERMSIG(status), signal);
    EXPECT_EQ(contents_of(path), "good");
    EXPECT_THAT(list_folder(folder.path()), ElementsAre("page"));
  }
}

TEST(OutputFile, IsPrivateOrKeepsThePermissions) {
  const ScratchFolder folder;
  const std::string path = folder.write("page", "old");
  chmod(path.c_str(), 0664);
  replace_with(path, "counts", {.owner_only = false});
  EXPECT_EQ(permissions_of(path), 0664U);
  replace_with(path, "secret");
  EXPECT_EQ(permissions_of(path), 0600U);
}

TEST(OutputFile, ReplacesWhatALinkLeadsTo) {
  const ScratchFolder folder;
  folder.write("pages/other", "");
  ASSERT_EQ(symlink("pages/today", (folder / "latest").c_str()), 0);
  for (const char* text : {"where nothing was", "again"}) {
    replace_with(folder / "latest", text);
    EXPECT_EQ(contents_of(folder / "pages/today"), text);
  }
  replace_with(folder / "latest", "the link itself", {.follow = false});
  EXPECT_EQ(contents_of(folder / "pages/today"), "again");
  ASSERT_EQ(symlink("loop", (folder / "loop").c_str()), 0);
  EXPECT_THAT(error_of([&] { replace_with(folder / "loop", ""); }), HasSubstr("symbolic links"));
}

TEST(OutputFile, WritesToAFifoAndToAnOpenDescriptor) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  const Descriptor reader{open((folder / "fifo").c_str(), O_RDONLY | O_NONBLOCK)};
  replace_with(folder / "fifo", "piped");
  char text[16]{};
  EXPECT_EQ(read(reader.get(), text, sizeof text), 5);

  const Descriptor log{open(folder.write("log", "first ").c_str(), O_WRONLY | O_APPEND)};
  replace_with("/dev/fd/" + std::to_string(log.get()), "second");
  EXPECT_EQ(contents_of(folder / "log"), "first second");
}

TEST(OutputFile, OverwritesInAClosedFolderAndRefusesAReadOnlyFile) {
  as_nobody([] {
    const ScratchFolder folder;
    const std::string path = folder.write("closed/page", "the earlier one");
    chmod((folder / "closed").c_str(), 0555);
    OutputFile{path}.write("abandoned");
    EXPECT_EQ(contents_of(path), "the earlier one");
    replace_with(path, "new");
    EXPECT_EQ(contents_of(path), "new");
    chmod((folder / "closed").c_str(), 0755);
    chmod(path.c_str(), 0444);
    EXPECT_THAT(error_of([&] { replace_with(path, ""); }), HasSubstr("Permission denied"));
  });
}

}  // namespace
}  // namespace libprof::test
