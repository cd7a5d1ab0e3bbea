#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdio>

#include <libprof/output_file.hpp>

#include "libprof/base/blocked_signals.hpp"
#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

/// Keeps Ctrl-C from ending this thread while a draft has a name, or a file is half overwritten.
using DeferredSignals = BlockedSignals;

/// With its last slash.
std::string folder_of_output(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

std::string new_draft_name() {
  auto number = static_cast<uint64_t>(gettid());
  std::ignore = getrandom(&number, sizeof number, GRND_NONBLOCK);
  return str_format(".libprof-{:016x}", number);
}

}  // namespace

struct OutputFile::State {
  State(const std::string& path, const OutputFileOptions& options)
      : path_(path), options_(options) {
    if (path == "-" && options.follow) {
      path_ = "standard output";
      file_ = opened(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
      return;
    }
    std::string target = path;
    for (int links = 0; !open_unless_link(target); links++)
      if (links == 40) refuse(ELOOP);
  }

  int fd() const { return file_.get(); }
  void write(std::string_view bytes) const { write_all(fd(), bytes_of(bytes), path_); }

  void commit() {
    if (!folder_) return;
    const DeferredSignals deferred;
    const int error = draft_is_in_memory_ ? EXDEV : replace();
    // A mount point gives EBUSY, and another user's file in a sticky folder EPERM.
    if (error == EXDEV || (options_.follow && (error == EBUSY || error == EPERM)))
      overwrite();
    else if (error)
      fail_errno(error, "cannot write {}", printable(path_));
    folder_ = {};
  }

 private:
  [[noreturn]] void refuse(int error) const {
    fail_errno(error, "cannot create {}", printable(path_));
  }

  Descriptor opened(int fd) const {
    if (fd < 0) refuse(errno);
    Descriptor file{fd};
    file.hold();
    return file;
  }

  Descriptor open_in_folder(const std::string& name, int flags) const {
    Descriptor file{retry_interrupted([&] {
      return openat(folder_.get(), name.c_str(), flags | O_CLOEXEC | O_NOCTTY,
                    options_.owner_only ? 0600 : 0666);
    })};
    file.hold();
    return file;
  }

  /// Either opens the output, or sets `target` to where its link leads and returns false.
  bool open_unless_link(std::string& target) {
    const std::string folder = folder_of_output(target);
    name_ = target.substr(target.rfind('/') + 1);
    folder_ = opened(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (name_.empty()) refuse(target.empty() ? ENOENT : EISDIR);
    const Descriptor existing = open_in_folder(name_, O_PATH | O_NOFOLLOW);
    if (!existing && errno != ENOENT) refuse(errno);
    struct stat status{};
    if (!options_.follow || !existing || fstat(existing.get(), &status) != 0) {
      open_draft(nullptr);
    } else if (S_ISREG(status.st_mode)) {
      if (faccessat(folder_.get(), name_.c_str(), W_OK, AT_EACCESS) != 0) refuse(errno);
      open_draft(&status);
    } else if (struct statfs system{};
               !S_ISLNK(status.st_mode) ||
               (fstatfs(folder_.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)) {
      open_directly(folder);
    } else {
      target = read_link(existing, status);
      if (!target.starts_with('/')) target.insert(0, folder);
      return false;
    }
    return true;
  }

  /// Applies the rule of fs.protected_symlinks, as the kernel does not follow this link for us.
  std::string read_link(const Descriptor& link, const struct stat& status) const {
    constexpr mode_t shared = S_ISVTX | S_IWOTH;
    struct stat folder{};
    if (fstat(folder_.get(), &folder) != 0) refuse(errno);
    if ((folder.st_mode & shared) == shared && status.st_uid != geteuid() &&
        status.st_uid != folder.st_uid)
      refuse(EACCES);
    std::string target(PATH_MAX, '\0');
    const ssize_t size = readlinkat(link.get(), "", target.data(), target.size());
    if (size < 0) refuse(errno);
    target.resize(size);
    return target;
  }

  void open_directly(const std::string& folder) {
    // Opening /dev/stdout anew would empty the file of `>> log`, and fails for a socket.
    const auto number = parse_integer<int>(name_);
    const int flags = number ? fcntl(*number, F_GETFL) : -1;
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY &&
        real_path(folder) == real_path("/proc/self/fd"))
      file_ = opened(fcntl(*number, F_DUPFD_CLOEXEC, 3));
    else
      file_ = opened(open_in_folder(name_, O_WRONLY | O_TRUNC).release());
    folder_ = {};
  }

  void open_draft(const struct stat* earlier) {
    file_ = open_in_folder(".", O_TMPFILE | O_RDWR);
    if (!file_) {  // NFS and FAT lack O_TMPFILE
      const DeferredSignals deferred;
      const std::string draft = new_draft_name();
      file_ = open_in_folder(draft, O_CREAT | O_EXCL | O_RDWR);
      if (file_) unlinkat(folder_.get(), draft.c_str(), 0);
    }
    if (!file_ && earlier && (errno == EACCES || errno == EROFS || errno == EPERM)) {
      draft_is_in_memory_ = true;
      file_ = Descriptor{memfd_create("libprof-draft", MFD_CLOEXEC)};
      file_.hold();
    }
    if (!file_) refuse(errno);
    file_.hold();
    if (earlier && !options_.owner_only) copy_permissions(*earlier, file_);
  }

  /// As far as this user and the file system allow.
  static void copy_permissions(const struct stat& from, const Descriptor& to) {
    if (fchown(to.get(), from.st_uid, from.st_gid) != 0)
      std::ignore = fchown(to.get(), -1, from.st_gid);
    fchmod(to.get(), from.st_mode & 0777);
  }

  bool link_as(const std::string& name) const {
    return linkat(AT_FDCWD, str_format("/proc/thread-self/fd/{}", fd()).c_str(), folder_.get(),
                  name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  /// Returns 0 or an errno. linkat cannot replace an existing file, so in that case the draft is
  /// linked under a temporary name and then renamed.
  int replace() {
    flush(file_);
    if (link_as(name_)) return 0;
    const std::string draft = new_draft_name();
    Descriptor copy;
    try {
      if (!link_as(draft)) copy = copy_as(draft);
    } catch (...) {
      unlinkat(folder_.get(), draft.c_str(), 0);
      throw;
    }
    if (renameat(folder_.get(), draft.c_str(), folder_.get(), name_.c_str()) != 0) {
      const int error = errno;
      unlinkat(folder_.get(), draft.c_str(), 0);
      return error;
    }
    if (copy) file_ = std::move(copy);
    return 0;
  }

  /// For a draft that cannot be linked: it was not made with O_TMPFILE, or /proc is not mounted.
  Descriptor copy_as(const std::string& name) const {
    Descriptor copy = opened(open_in_folder(name, O_CREAT | O_EXCL | O_WRONLY).release());
    copy_contents(fd(), copy.get(), path_);
    flush(copy);
    if (struct stat status{}; fstat(fd(), &status) == 0) {
      copy_permissions(status, copy);
      const timespec times[] = {status.st_atim, status.st_mtim};
      futimens(copy.get(), times);
    }
    return copy;
  }

  void overwrite() {
    Descriptor old = opened(open_in_folder(name_, O_WRONLY | O_NOFOLLOW).release());
    const off_t size = lseek(fd(), 0, SEEK_END);
    if (size > 0 && fallocate(old.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
      refuse(errno);
    if (options_.owner_only) fchmod(old.get(), 0600);
    copy_contents(fd(), old.get(), path_);
    if (ftruncate(old.get(), size) != 0) refuse(errno);
    flush(old);
    file_ = std::move(old);
  }

  /// NFS reports a full disk only when a descriptor is closed.
  void flush(const Descriptor& file) const {
    const int copy = fcntl(file.get(), F_DUPFD_CLOEXEC, 3);
    if (const int error = copy < 0 || close(copy) == 0 ? 0 : errno; error && error != EINTR)
      fail_errno(error, "cannot write {}", printable(path_));
  }

  std::string path_;
  OutputFileOptions options_;
  Descriptor file_;
  /// The folder in which the draft will be linked as `name_`. It is empty after that, and when the
  /// output is written directly, without a draft.
  Descriptor folder_;
  std::string name_;
  /// The folder takes no new files, so the draft is in memory.
  bool draft_is_in_memory_ = false;
};

OutputFile::OutputFile(const std::string& path, const OutputFileOptions& options)
    : state_(std::make_unique<State>(path, options)) {}
OutputFile::OutputFile(OutputFile&&) noexcept = default;
OutputFile& OutputFile::operator=(OutputFile&&) noexcept = default;
OutputFile::~OutputFile() = default;

void OutputFile::write(std::string_view bytes) { state_->write(bytes); }
int OutputFile::fd() const { return state_->fd(); }
void OutputFile::commit() { state_->commit(); }

}  // namespace libprof::inline v1
