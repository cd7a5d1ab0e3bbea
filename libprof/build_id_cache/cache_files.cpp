#include "libprof/build_id_cache/cache_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <libprof/output_file.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t max_name_size = 2048;

std::string link_path(const BuildIdCache& cache, Bytes build_id) {
  const std::string hex = to_hex(canonical_build_id(build_id));
  if (cache.folder().empty() || hex.size() < 4) return {};
  return str_format("{}/.build-id/{}/{}", cache.folder(), hex.substr(0, 2), hex.substr(2));
}

/// A relative path without "..", and not among the links.
std::string confined(std::string_view name) {
  std::string path;
  for (name = name.substr(0, std::min(name.find('\0'), max_name_size)); !name.empty();) {
    const std::string_view part = name.substr(0, name.find('/'));
    name.remove_prefix(std::min(part.size() + 1, name.size()));
    if (part.empty() || part == "." || part == "..") continue;
    if (path.empty() && part == ".build-id") path = "_";
    path.append(part.substr(0, 250)).push_back('/');
  }
  return path.empty() ? "_/" : path;
}

// A cache holds copies of private programs and the kernel's addresses, so it is its owner's alone.
void make_folders_above(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) == 0 || mkdir(folder.c_str(), 0700) == 0) continue;
    if (const int error = errno; error != EEXIST)
      fail_errno(error, "cannot make the folder {}", printable(folder));
  }
}

bool is_folder(const std::string& path) { return access((path + "/").c_str(), F_OK) == 0; }

}  // namespace

std::string cached_path(const BuildIdCache& cache, Bytes build_id, std::string_view file) {
  const std::string link = link_path(cache, build_id);
  return link.empty() ? link : str_format("{}/{}", link, file);
}

bool is_cached(const BuildIdCache& cache, Bytes build_id, std::string_view file) {
  return access(cached_path(cache, build_id, file).c_str(), R_OK) == 0;
}

void write_atomically(const std::string& path, const std::function<void(int)>& write) {
  make_folders_above(path);
  OutputFile file{path, {.follow = false}};
  write(file.fd());
  file.commit();
}

void put_in_cache(const BuildIdCache& cache, Bytes build_id, std::string_view name,
                  std::string_view file, const std::function<void(int)>& write) {
  if (cache.folder().empty())
    fail(std::errc::invalid_argument, "there is no build-id cache; set HOME or PERF_BUILDID_DIR");
  const std::string link = link_path(cache, build_id);
  if (link.empty())
    fail(std::errc::invalid_argument,
         "{} has no build id to be cached under; link it with -Wl,--build-id", printable(name));
  if (is_folder(link)) return write_atomically(str_format("{}/{}", link, file), write);
  const std::string entry = confined(name) + to_hex(canonical_build_id(build_id));
  write_atomically(str_format("{}/{}/{}", cache.folder(), entry, file), write);
  make_folders_above(link);
  if (!is_folder(link)) unlink(link.c_str());
  if (const int error = symlink(("../../" + entry).c_str(), link.c_str()) == 0 ? EEXIST : errno;
      error != EEXIST)
    fail_errno(error, "cannot make the link {}", printable(link));
}

void put_in_cache(const BuildIdCache& cache, Bytes build_id, std::string_view name,
                  std::string_view file, Bytes contents) {
  put_in_cache(cache, build_id, name, file,
               [&](int fd) { write_all(fd, contents, cache.folder()); });
}

void put_in_cache(const BuildIdCache& cache, std::string_view name, std::string_view file,
                  const ElfFile& elf, bool replace) {
  if (!replace) {
    // perf caches hard links, so a copy changes when its original is overwritten. And of two
    // files with one build id, the shorter has been stripped.
    const auto old = ElfFile::try_open(cached_path(cache, elf.build_id(), file));
    if (old && same_build_id(elf.build_id(), old->build_id()) && old->size() >= elf.size()) return;
  }
  put_in_cache(cache, elf.build_id(), name, file, [&](int fd) {
    if (elf.fd() < 0) {
      std::vector<std::byte> image(elf.size());
      elf.read(0, image);
      return write_all(fd, image, cache.folder());
    }
    copy_contents(elf.fd(), fd, name);
    elf.check_unchanged();
  });
}

}  // namespace libprof::inline v1
