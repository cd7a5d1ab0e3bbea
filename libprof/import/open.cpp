// Tells the kinds of file apart, by their contents first, since people name them as they like.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <libprof/recording.hpp>

#include "libprof/base/compression.hpp"
#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/import/readers.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t largest_import = size_t{1} << 30;
constexpr size_t head_size = 65'536;

bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b"); }
bool is_perf_data(std::string_view head) {
  return head.starts_with("PERFILE2") || head.starts_with("2ELIFREP");
}

bool is_named(std::string_view path, std::initializer_list<std::string_view> suffixes) {
  const std::string name = to_lower(path);
  return std::any_of(suffixes.begin(), suffixes.end(),
                     [&](std::string_view suffix) { return name.ends_with(suffix); });
}
bool is_named_folded(std::string_view path) {
  return is_named(path, {".folded", ".collapsed", ".folded.gz", ".collapsed.gz"});
}
bool is_named_pprof(std::string_view path) {
  return is_named(path, {".pb", ".pb.gz", ".pprof", ".pprof.gz"});
}

Descriptor open_input(const std::string& path) {
  return Descriptor{retry_interrupted([&] {
    return path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                       : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  })};
}

/// Returns the file's first bytes without consuming them, or an empty string if that is impossible.
std::string peek(const std::string& path) {
  // Opening and closing a named FIFO would end its writer.
  const bool is_inherited = path == "-" || path == "/dev/stdin" || path.starts_with("/dev/fd/");
  const Descriptor file = is_inherited ? open_input(path) : open_regular_file(path);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return {};
  std::string head(head_size, '\0');
  ssize_t size = -1;
  if (S_ISREG(status.st_mode)) {
    size = pread(file.get(), head.data(), head.size(), lseek(file.get(), 0, SEEK_CUR));
  } else if (int ends[2]; S_ISFIFO(status.st_mode) && pipe2(ends, O_CLOEXEC) == 0) {
    const Descriptor from_copy{ends[0]};
    const Descriptor to_copy{ends[1]};
    size = retry_interrupted([&] { return tee(file.get(), to_copy.get(), head.size(), 0); });
    if (size > 0) size = read(from_copy.get(), head.data(), head.size());
  }
  head.resize(std::max<ssize_t>(size, 0));
  return head;
}

[[noreturn]] void refuse_size(std::string_view name) {
  fail(std::errc::value_too_large, "{} is larger than the limit of 1 GiB; split it",
       printable(name));
}

std::string read_input(const std::string& path, std::string_view name) {
  const Descriptor file = open_input(path);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    const int error = errno;
    fail_errno(error, "cannot open {}", printable(name));
  }
  if (static_cast<uint64_t>(status.st_size) > largest_import) refuse_size(name);
  std::string contents;
  contents.reserve(status.st_size);
  for (std::string piece(head_size, '\0'); contents.size() <= largest_import;) {
    const ssize_t size =
        retry_interrupted([&] { return read(file.get(), piece.data(), piece.size()); });
    if (const int error = errno; size < 0) fail_errno(error, "cannot read {}", printable(name));
    if (size == 0) return contents;
    contents.append(piece, 0, size);
  }
  refuse_size(name);
}

void check_import_options(const ProfileOptions& options, std::string_view name) {
  const auto refuse = [&](std::string_view what) {
    fail(std::errc::invalid_argument, "{} is no recording, and so has no {}; leave that out",
         printable(name), what);
  };
  if (!options.filter.times.empty()) refuse("times to filter by");
  if (!options.filter.cpus.empty()) refuse("CPUs to filter by");
  if (options.branches) refuse("branches to count");
  for (const std::string& key : options.keys)
    if (const std::string usual = describe_key(key).name; usual == "cpu" || usual == "time")
      refuse("key '" + usual + "'");
}

void read_contents(std::string_view contents, ProfileBuilder& builder, ProfileRun& run) {
  std::string unpacked;
  if (is_gzip(contents)) {
    try {
      contents = unpacked = inflate_gzip(bytes_of(contents), largest_import);
    } catch (const Error& error) {
      fail(static_cast<std::errc>(error.code().value()), "cannot be unpacked: {}", error.what());
    }
  }
  const std::string_view head = contents.substr(0, head_size);
  if (is_perf_data(head))
    fail(std::errc::bad_message, "is a recording{}",
         unpacked.empty() ? "; open it by its path" : " in a compressed file; unpack it first");
  if (starts_as_pprof(head)) return read_pprof(contents, builder, run);
  if (starts_as_folded(head) || is_named_folded(run.recording))
    return read_folded(contents, builder);
  if (is_named_pprof(run.recording) && head.find('\0') != head.npos)
    return read_pprof(contents, builder, run);
  fail(std::errc::bad_message,
       "is not a recording, a pprof file or folded stacks; name one of these, and convert pprof's "
       "text formats with 'pprof -proto'");
}

}  // namespace

bool is_saved_profile(const std::string& path) {
  const std::string head = peek(path);
  return !is_perf_data(head) && (is_gzip(head) || is_named_folded(path) || is_named_pprof(path) ||
                                 starts_as_pprof(head) || starts_as_folded(head));
}

Profile Profile::parse(std::string_view contents, const std::string& name,
                       const ProfileOptions& options) {
  check_import_options(options, name);
  ProfileBuilder builder{options};
  ProfileRun run{.recording = name};
  try {
    read_contents(contents, builder, run);
  } catch (const Error& error) {
    throw Error{error.code(), printable(name) + " " + error.what()};
  }
  builder.set_run(std::move(run));
  return builder.snapshot();
}

Profile Profile::open(const std::string& path, const ProfileOptions& options) {
  const std::string name = path == "-" ? "standard input" : path;
  if (is_saved_profile(path)) return parse(read_input(path, name), name, options);
  Recording recording = path == "-" ? Recording{STDIN_FILENO, name} : Recording{path};
  return Profile{recording, options};
}

}  // namespace libprof::inline v1
