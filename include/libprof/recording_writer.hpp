#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <libprof/error.hpp>
#include <libprof/export.hpp>
#include <libprof/header_features.hpp>
#include <libprof/record.hpp>

namespace libprof::inline v1 {

/// How a RecordingWriter stores its file.
struct RecordingWriterOptions {
  /// zstd's level, from 1 to 22, or 0 for no compression.
  int compression_level = 0;
  /// Whether a file that is in the way is renamed to PATH.old. If not, it is replaced.
  bool keep_old = true;
};

/// Writes a perf.data file or stream. Whatever happens to the writer, the file opens in libprof and
/// in perf with all that came before the last `flush` or `end_round`. Use it from one thread at a
/// time.
///
/// Every call that writes throws if the system cannot, as on a full disk or, with SIGPIPE ignored,
/// a closed pipe. The file then stays as it is, unfinished: `finish` does nothing, and further
/// writes throw.
class LIBPROF_API RecordingWriter {
 public:
  /// Creates a file with mode 0600. A FIFO or a device is opened instead, and gets the pipe format
  /// if it cannot seek. Throws, before it touches the path, if there are no events or their records
  /// could not be told apart (see `Decoder::add_event`), or if the compression is not available.
  RecordingWriter(const std::string& path, std::vector<RecordedEvent> events,
                  HeaderFeatures features = HeaderFeatures::of_this_machine(),
                  const RecordingWriterOptions& options = {});
  /// Writes the pipe format to a copy of an open descriptor. `name` is for messages.
  RecordingWriter(int fd, const std::string& name, std::vector<RecordedEvent> events,
                  HeaderFeatures features = HeaderFeatures::of_this_machine(),
                  const RecordingWriterOptions& options = {});
  RecordingWriter(RecordingWriter&& other) noexcept;
  RecordingWriter& operator=(RecordingWriter&& other) noexcept;
  /// Finishes the file, unless this is a forked child. Call `finish` to hear of errors.
  ~RecordingWriter();

  /// Adds a record. Of the types from 64, those that describe another file's events, features or
  /// compression are left out, so that all of a Recording can be passed on.
  void write(const Record& record);
  /// Adds whole records as the kernel wrote them, without looking at them. They may be cut in two
  /// anywhere, as the end of a ring cuts them. Throws unless they add up to a multiple of 8 bytes.
  void write(std::span<const std::byte> records, std::span<const std::byte> rest = {});
  /// Says that every ring has been drained once more, which lets a reader sort in little memory:
  /// nothing written from now on is older than what came before the previous round's end. Flushes.
  void end_round();
  /// Hands all that was written to the system, and makes it a part of the recording.
  void flush();

  /// Adds a binary to the BUILD_ID feature. Throws for an id of more than 20 bytes.
  void add_build_id(BuildIdEntry entry);
  /// A file gets these as they are at `finish`. The pipe format has them as they were at the start,
  /// and only those that perf 6.1 knows.
  HeaderFeatures& features() noexcept;

  /// Writes the features, and closes the file.
  void finish();

  /// The bytes of the recording so far, without those that wait to be compressed.
  uint64_t size() const noexcept;
  /// The bytes of the records so far, before compression.
  uint64_t record_bytes() const noexcept;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v1
