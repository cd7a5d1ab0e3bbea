#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include <libprof/archive.hpp>
#include <libprof/output_file.hpp>

#include "libprof/archive/tar_file.hpp"
#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/build_id_cache/cache_files.hpp"
#include "libprof/replay/frames.hpp"
#include "libprof/symbols/search/search.hpp"

namespace libprof::inline v1 {
namespace {

/// A cache of just the binaries that go into one archive. It is beside that, where there is room.
class ArchiveStaging {
 public:
  explicit ArchiveStaging(const std::string& archive) : cache_(make_folder(archive)) {}
  ArchiveStaging(const ArchiveStaging&) = delete;
  ArchiveStaging& operator=(const ArchiveStaging&) = delete;
  ~ArchiveStaging() {
    std::error_code ignored;
    std::filesystem::remove_all(cache_.folder(), ignored);
  }

  /// Returns whether any of it was to be had.
  bool add(Binary& binary, const SymbolOptions& options) const {
    const bool is_kernel = binary.kind() == Binary::Kind::kernel;
    const bool kept = binary.keep_in(cache_);
    // The other machine may lack the packages of debug files that this one has.
    const ElfFile* debug =
        is_kernel && !options.vmlinux.empty() ? binary.elf() : binary.debug_elf();
    if (debug && debug->build_id().empty()) debug = nullptr;
    if (debug) put_in_cache(cache_, without_deleted_mark(binary.name()), "debug", *debug);
    if (!kept && !debug) return false;
    const BinaryContext context{
        options, {}, BuildIdCache{options.cache_folder.value_or(BuildIdCache::default_folder())}};
    if (const ElfFile* described = debug || is_kernel ? debug : binary.elf())
      if (const auto shared = find_shared_debug_file(context, *described))
        put_in_cache(cache_, "/dwz", "debug", *shared);
    return true;
  }

  std::vector<RecordedBinary> write_to(TarWriter& tar) const {
    const size_t root_size = real_path(cache_.folder()).value_or("").size() + 1;
    std::vector<RecordedBinary> binaries;
    for (const auto& [id, name, folder] : cache_.list()) {
      const std::string entry = folder.substr(root_size);
      for (const std::string& file : list_folder(folder))
        tar.add_file(str_format("{}/{}", entry, file), str_format("{}/{}", folder, file));
      tar.add_link(str_format(".build-id/{}/{}", id.substr(0, 2), id.substr(2)), "../../" + entry);
      binaries.push_back({name, id});
    }
    return binaries;
  }

 private:
  static std::string make_folder(const std::string& archive) {
    std::string folder = archive + ".XXXXXX";
    if (const int error = mkdtemp(folder.data()) ? 0 : errno)
      fail_errno(error, "cannot write {}", printable(archive));
    return folder;
  }

  BuildIdCache cache_;
};

/// In the order in which they were first hit.
std::vector<Binary*> binaries_hit_in(Recording& recording, Replay& replay) {
  std::vector<Binary*> binaries;
  FlatMap<uint64_t, bool> seen;
  const auto note = [&](const ResolvedAddress& place) {
    Binary* binary = InternedFrame::of(*place.frame).module().binary;
    if (binary && seen.insert(reinterpret_cast<uintptr_t>(binary)).second)
      binaries.push_back(binary);
  };
  for (const Record& record : recording)
    replay.apply(record, [&](const ResolvedSample& sample) {
      note(sample.ip);
      for (const ResolvedAddress& caller : sample.stack) note(caller);
      if (const auto stack = sample.fields->branch_stack())
        for (const Branch branch : stack->branches)
          for (const uint64_t address : {branch.from, branch.to})
            note(replay.resolve(sample.pid, address));
    });
  return binaries;
}

std::string why_not_packed(Binary& binary) {
  if (!binary.uses_addresses() && binary.elf())
    return str_format(
        "{} has no build id; link it with -Wl,--build-id, or copy it yourself and pass "
        "`SymbolOptions::symfs`",
        printable(binary.name()));
  const SymbolProblem problem = binary.problem();
  if (problem.reason != UnnamedReason::no_symbol) return problem.message;
  return str_format(
      "the recording has no build id for {}; record it with build ids, or pass "
      "`SymbolOptions::kallsyms`",
      printable(binary.name()));
}

}  // namespace

ArchiveContents pack_archive(const std::string& recording, const std::string& archive,
                             const PackOptions& options) {
  if (recording == "-")
    fail(std::errc::invalid_argument, "a stream cannot be packed; save it to a file first");
  if (const auto existing = real_path(archive); existing && existing == real_path(recording))
    fail(std::errc::invalid_argument, "{} is the recording itself; name another archive",
         printable(archive));
  Recording records{recording};
  Replay replay{records, {.symbols = options.symbols, .detail = ReplayOptions::Detail::addresses}};
  const ArchiveStaging staging{archive};
  ArchiveContents contents;
  OutputFile file{archive};
  TarWriter tar{archive, file.fd()};
  std::set<std::string> omissions;
  for (Binary* binary : binaries_hit_in(records, replay))
    if (!staging.add(*binary, options.symbols)) omissions.insert(why_not_packed(*binary));
  for (const RecordingWarning& warning : records.warnings()) contents.warnings.add(warning);
  for (const std::string& omission : omissions)
    contents.warnings.add(Warning::Kind::binary_not_kept, "not packed: " + omission, 1);
  contents.binaries = staging.write_to(tar);
  if (options.with_recording) {
    tar.add_file("recordings/" + recording.substr(recording.rfind('/') + 1), recording);
    contents.recording = recording;
  }
  tar.finish();
  file.commit();
  return contents;
}

}  // namespace libprof::inline v1
