#include "libprof/perf_data/header.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/tracepoint/tracing_data.hpp"

namespace libprof::inline v1 {
namespace {

using Kind = RecordingWarning::Kind;

constexpr uint64_t most_attr_bytes = 4096;
// Parsing takes several times a section's size in memory, so the parsed sections, which are
// normally tiny, have a lower limit than those that are kept as bytes.
constexpr uint64_t most_parsed_section_bytes = 16 << 20;
constexpr uint64_t most_section_bytes = 256 << 20;

void check_magic(std::string_view start, const std::string& name) {
  if (start.size() == pipe_header_size && start.starts_with(recording_magic)) return;
  const auto refuse = [&](std::errc code, std::string_view why) {
    fail(code, "{} {}", printable(name), why);
  };
  if (start.empty())
    refuse(std::errc::bad_message, "is empty, and so is not a recording; record it again");
  if (start.starts_with("2ELIFREP"))
    refuse(std::errc::not_supported,
           "was recorded on a big-endian machine, which libprof does not read; use perf for it");
  if (start.starts_with("PERFFILE") || start.starts_with("ELIFFREP"))
    refuse(std::errc::not_supported,
           "has the format of perf 3.2 and older, which libprof does not read; use perf for it");
  if (recording_magic.starts_with(start.substr(0, recording_magic.size())))
    refuse(std::errc::bad_message, "is cut inside its header; copy or record it again");
  if (start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd") ||
      start.starts_with("\3757zXZ") || start.starts_with("BZh"))
    refuse(std::errc::bad_message, "is not a recording but a compressed file; unpack it first");
  refuse(std::errc::bad_message,
         "is not a recording, as it does not start with PERFILE2; name a file that `Recorder` "
         "or perf record wrote");
}

/// A file's features come last, so one that arrives through a pipe has to be kept somewhere.
Descriptor copy_to_nameless_file(Bytes start, ByteSource& rest, const std::string& name) {
  const std::string what = str_format("a copy of {} in $TMPDIR or /tmp", name);
  Descriptor copy = create_nameless_file();
  if (const int error = errno; !copy) fail_errno(error, "cannot make {}", printable(what));
  write_all(copy.get(), start, what);
  ByteBuffer buffer(1 << 16);
  while (const size_t size = rest.read(buffer))
    write_all(copy.get(), Bytes{buffer}.first(size), what);
  return copy;
}

class HeaderReader {
 public:
  HeaderReader(int fd, RecordingDescription& description) : fd_(fd), description_(description) {
    struct stat status{};
    fstat(fd, &status);
    file_size_ = static_cast<uint64_t>(status.st_size);
    description.layout.modified = status.st_mtime;
    description.written = status.st_mtim;
  }

  /// Returns where the records are.
  FileSection read() {
    const size_t size =
        read_at(fd_, 0, std::as_writable_bytes(std::span{&header_, 1}), description_.name);
    if (size < sizeof header_) refuse("it is cut inside its header");
    if (header_.size != sizeof header_)
      refuse(str_format("its header claims {} bytes, not {}", header_.size, sizeof header_));
    read_events();
    FileSection data = header_.data;
    if (data.offset < sizeof header_) refuse("its records start inside its header");

    const uint64_t rest = file_size_ - std::min(data.offset, file_size_);
    if (!fits(data)) {
      description_.warn(Kind::truncated,
                        str_format("is truncated: it has {} of its {} bytes of records, and no "
                                   "header features; every whole record was read",
                                   rest, data.size));
      data.size = rest;
    } else if (!read_features()) {
      description_.warn(Kind::unfinished,
                        "is unfinished: its writer was killed, ran out of space or still runs; "
                        "every whole record was read");
      data.size = rest;
    }
    if (description_.features.tracing_data.empty()) read_early_tracing_data();
    description_.layout.data_offset = data.offset;
    description_.layout.data_size = data.size;
    return data;
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    fail(std::errc::bad_message, "{} cannot be read: {}; copy or record it again",
         printable(description_.name), why);
  }

  bool fits(FileSection section) const {
    return section.offset <= file_size_ && section.size <= file_size_ - section.offset;
  }

  /// As much of it as the file has.
  ByteBuffer contents_of(FileSection section) const {
    ByteBuffer bytes(section.size);
    bytes.resize(read_at(fd_, section.offset, bytes, description_.name));
    return bytes;
  }

  void read_events() {
    const uint64_t entry_size = header_.attr_entry_size;
    if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(FileSection) || entry_size > most_attr_bytes)
      refuse(str_format("its header claims {} bytes for each event", entry_size));
    const uint64_t count = header_.attrs.size / entry_size;
    if (!fits(header_.attrs))
      refuse(str_format("it ends before the {} events that its header claims", count));
    for (uint64_t index = 0; index < count; index++) {
      const ByteBuffer entry = contents_of({header_.attrs.offset + index * entry_size, entry_size});
      Cursor fields{entry};
      const Attr attr{fields.take(entry_size - sizeof(FileSection))};
      FileSection ids = fields.read<FileSection>();
      if (!fits(ids)) refuse(str_format("it ends before the ids of its event {}", index));
      // One more than the limit is enough to be refused.
      ids.size = std::min<uint64_t>(ids.size, 8 * (RecordingDescription::most_ids + 1));
      description_.add_event(attr, contents_of(ids));
    }

    constexpr size_t event_type_size = 72;
    if (header_.event_types.size > most_parsed_section_bytes) return;
    const ByteBuffer types = contents_of(header_.event_types);
    for (Cursor in{types}; !in.empty();) description_.add_event_type(in.take(event_type_size));
  }

  /// See encode_file_start.
  void read_early_tracing_data() {
    const uint64_t start = header_.attrs.offset + header_.attrs.size;
    const FileSection gap{start, header_.data.offset - start};
    if (!fits(gap) || gap.size > most_section_bytes) return;
    if (ByteBuffer bytes = contents_of(gap); text_of(bytes).starts_with(tracing_data_magic))
      description_.features.tracing_data = std::move(bytes);
  }

  /// Returns whether the file was finished. Until then, libprof leaves the feature bits clear, and
  /// perf leaves the size of the data 0.
  bool read_features() {
    std::vector<unsigned> bits;
    for (unsigned bit = 0; bit < feature_bit_count; bit++)
      if (header_.feature_bits[bit / 64] >> bit % 64 & 1) bits.push_back(bit);
    const ByteBuffer table =
        contents_of({header_.data.offset + header_.data.size, bits.size() * sizeof(FileSection)});
    Cursor places{table};
    // In an unfinished file, a record is where the feature table would be. Its header, read as a
    // section's offset, points far beyond the end of any file.
    const bool has_table = !table.empty() && fits(Cursor{table}.read<FileSection>());
    if (bits.empty() || (header_.data.size == 0 && !has_table)) return false;

    uint64_t budget = most_section_bytes;
    for (const unsigned bit : bits) {
      const auto feature = static_cast<Feature>(bit);
      const auto section = places.read<FileSection>();
      const bool kept_as_bytes = feature == Feature::tracing_data ||
                                 feature == Feature::bpf_programs ||
                                 feature == Feature::bpf_types || name_of(feature).empty();
      const uint64_t limit = kept_as_bytes ? budget : std::min(budget, most_parsed_section_bytes);
      if (!places.ok() || !fits(section)) {
        description_.warn_of_section(feature, "lies past the end of the file");
      } else if (section.size > limit) {
        description_.warn_of_section(feature, str_format("is past the limit of {} bytes", limit));
      } else {
        budget -= section.size;
        description_.add_feature(bit, contents_of(section));
      }
    }
    return true;
  }

  int fd_;
  RecordingDescription& description_;
  uint64_t file_size_ = 0;
  FileHeader header_;
};

std::unique_ptr<const Descriptor> held_for_reading(Descriptor file) {
  file.hold();
  return std::make_unique<const Descriptor>(std::move(file));
}

RecordingPart read_header(Descriptor opened, RecordingDescription& description) {
  auto file = held_for_reading(std::move(opened));
  const std::string& name = description.name;
  struct stat status{};
  const bool seekable = fstat(file->get(), &status) == 0 && S_ISREG(status.st_mode) &&
                        lseek(file->get(), 0, SEEK_CUR) == 0;
  auto source = seekable ? file_source(*file, name, 0, static_cast<uint64_t>(status.st_size))
                         : pipe_source(*file, name);

  std::array<std::byte, pipe_header_size> start{};
  check_magic(text_of(Bytes{start}.first(read_fully(*source, start))), name);
  if (load_unaligned<uint64_t>(&start[recording_magic.size()]) == pipe_header_size) {
    description.layout.pipe = true;
    if (seekable) description.written = status.st_mtim;
    return {std::move(file), std::move(source), pipe_header_size};
  }

  if (!seekable) file = held_for_reading(copy_to_nameless_file(start, *source, name));
  const FileSection data = HeaderReader{file->get(), description}.read();
  source = file_source(*file, name, data.offset, data.offset + data.size);
  return {std::move(file), std::move(source), data.offset};
}

void add_thread_parts(std::vector<RecordingPart>& parts, const std::string& header_path) {
  for (size_t number = 0;; number++) {
    const std::string path = str_format("{}.{}", header_path, number);
    auto file = held_for_reading(open_regular_file(path));
    struct stat status{};
    if (!*file || fstat(file->get(), &status) != 0) {
      if (const int error = errno; error != ENOENT)
        fail_errno(error, "cannot open {}", printable(path));
      return;
    }
    auto records = file_source(*file, path, 0, static_cast<uint64_t>(status.st_size));
    parts.push_back({std::move(file), std::move(records)});
  }
}

}  // namespace

std::vector<RecordingPart> open_recording(RecordingDescription& description) {
  std::string path = description.name;
  Descriptor file{
      retry_interrupted([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY); })};
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    const int error = errno;
    fail_errno(error, "cannot open {}", printable(path));
  }
  const bool is_folder = S_ISDIR(status.st_mode);
  if (is_folder) file = open_regular_file(path += "/data");
  if (const int error = errno; !file)
    fail_errno(error == ENOENT ? EISDIR : error, "cannot read {}", printable(description.name));

  std::vector<RecordingPart> parts;
  parts.push_back(read_header(std::move(file), description));
  const auto& bits = description.features.bits;
  if (is_folder ||
      std::count(bits.begin(), bits.end(), static_cast<unsigned>(Feature::folder_format)))
    add_thread_parts(parts, path);
  return parts;
}

std::vector<RecordingPart> open_recording(int fd, RecordingDescription& description) {
  Descriptor copy{fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (const int error = errno; !copy)
    fail_errno(error, "cannot read {}", printable(description.name));
  std::vector<RecordingPart> parts;
  parts.push_back(read_header(std::move(copy), description));
  return parts;
}

}  // namespace libprof::inline v1
