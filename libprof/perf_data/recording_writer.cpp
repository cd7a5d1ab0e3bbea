#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <libprof/event.hpp>
#include <libprof/recording_writer.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/perf_data/compression.hpp"
#include "libprof/perf_data/output.hpp"
#include "libprof/perf_data/preamble.hpp"
#include "libprof/record/layout.hpp"
#include "libprof/tracepoint/tracing_data.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t buffer_size = 4 * RecordCompressor::piece_size;
// From this size up, a system call is cheaper than a copy.
constexpr size_t direct_size = 16 << 10;

/// Checks the events, and gives them a name and one size of attr, as the format needs.
std::vector<RecordedEvent> prepared(std::vector<RecordedEvent> events) {
  if (events.empty()) fail(std::errc::invalid_argument, "a recording needs an event; add one");
  Decoder decoder;
  uint32_t attr_size = 0;
  size_t group_end = 0;
  for (const RecordedEvent& event : events) {
    const size_t index = decoder.add_event(event.attr, event.ids);
    attr_size = std::max(attr_size, event.attr.minimal_size());
    if (event.group_size < 2) continue;
    if (index < group_end || event.group_size > events.size() - index)
      fail(std::errc::invalid_argument,
           "the group of event {} overlaps another, or has more events than follow it; correct its "
           "group_size",
           index);
    group_end = index + event.group_size;
  }
  for (RecordedEvent& event : events) {
    event.attr->size = attr_size;
    if (event.name.empty()) event.name = Event{event.attr}.name();
  }
  return events;
}

bool describes_its_file(RecordType type) {
  return (type >= RecordType::header_attr && type <= RecordType::header_tracing_data) ||
         type == RecordType::event_update || type == RecordType::header_feature ||
         is_compressed(type);
}

ByteBuffer tracing_data_of(std::span<const RecordedEvent> events) {
  std::vector<Tracepoint> tracepoints;
  for (const RecordedEvent& event : events)
    if (event.tracepoint) tracepoints.push_back(*event.tracepoint);
  return tracepoints.empty() ? ByteBuffer{} : encode_tracing_data(tracepoints);
}

}  // namespace

class RecordingWriter::State {
 public:
  State(std::string name, std::vector<RecordedEvent> events, HeaderFeatures features, int level)
      : name_(std::move(name)),
        events_(prepared(std::move(events))),
        features_(std::move(features)) {
    if (features_.tracing_data.empty()) features_.tracing_data = tracing_data_of(events_);
    features_.aux_trace_index.clear();
    features_.compression.reset();
    if (level == 0) return;
    compressor_.emplace(level);
    features_.compression = {.level = static_cast<uint32_t>(level), .buffer_size = buffer_size};
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    try {
      if (getpid() == owner_) finish();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the file still opens
    }
  }

  void start(Descriptor file, bool pipe) {
    pipe_ = pipe;
    ByteBuffer start = pipe ? encode_pipe_start(events_, features_)
                            : encode_file_start(events_, features_.tracing_data, header_);
    append_event_updates(start, events_);
    if (!pipe) {
      append_feature_record(start, Feature::compression, features_, events_);
      // To perf, a file without data is one that was not finished.
      if (start.size() == header_.data.offset) append_bytes(start, Record{}.bytes());
    }
    file_ = std::move(file);
    file_.hold();
    put(start);
    flush();
  }

  void write(const Record& record) {
    const RecordType type = record.type();
    if (describes_its_file(type)) return;
    if (type == RecordType::header_build_id) return add_build_ids(record.bytes());
    if (type == RecordType::aux_trace) {
      drain();
      if (!pipe_)
        features_.aux_trace_index.push_back(
            {written_, load_unaligned<perf_event_header>(record.bytes().data()).size});
      return put(record.bytes());
    }
    ByteBuffer padded;
    if (record.bytes().size() % 8 != 0) pad(record, padded);
    const Bytes bytes = padded.empty() ? record.bytes() : padded;
    if (type >= RecordType::header_attr)
      write_plain(bytes);
    else
      write(bytes, {});
  }

  void write(Bytes records, Bytes rest) {
    const size_t size = records.size() + rest.size();
    if (size % 8 != 0)
      fail(std::errc::invalid_argument,
           "{} bytes are not whole records, which are multiples of 8; pass all of each record",
           size);
    check_open();
    record_bytes_ += size;
    round_is_empty_ &= size == 0;
    if (size >= direct_size && !compressor_) {
      drain();
      put(records);
      return put(rest);
    }
    append_bytes(waiting_, records);
    append_bytes(waiting_, rest);
    if (waiting_.size() >= buffer_size) drain();
  }

  void end_round() {
    if (!std::exchange(round_is_empty_, true)) write_plain(Record{}.bytes());
    flush();
  }

  void flush() {
    drain();
    if (pipe_ || header_.data.offset + header_.data.size == written_) return;
    header_.data.size = written_ - header_.data.offset;
    put_header();
  }

  void add_build_id(BuildIdEntry entry) {
    if (pipe_) {
      ByteBuffer record;
      append_build_id(record, entry);
      write_plain(record);
    }
    features_.build_ids.push_back(std::move(entry));
  }

  void finish() {
    if (!file_) return;
    flush();
    if (!pipe_) {
      if (features_.compression) features_.compression->ratio = record_bytes_ / header_.data.size;
      put(encode_file_end(events_, features_, header_));
      put_header();
    }
    // A network file system may report a full disk only now.
    if (close(file_.release()) != 0 && errno != EINTR) fail_to_write(errno);
  }

  HeaderFeatures& features() { return features_; }
  uint64_t size() const { return written_ + (compressor_ ? 0 : waiting_.size()); }
  uint64_t record_bytes() const { return record_bytes_; }

 private:
  void check_open() const {
    if (!file_)
      fail(std::errc::bad_file_descriptor,
           "cannot write {}: it is finished, or an earlier write failed; start another recording",
           printable(name_));
  }

  [[noreturn]] void fail_to_write(int error) {
    file_ = {};
    fail_errno(error, "cannot write {}", printable(name_));
  }

  /// The padding goes before the fields that are found from the end.
  static void pad(const Record& record, ByteBuffer& out) {
    const Bytes body = record.bytes().subspan(sizeof(perf_event_header));
    const bool has_trailer = record.attr() && record.type() != RecordType::sample;
    const size_t trailer =
        std::min(has_trailer ? RecordLayout{*record.attr()}.trailer_size() : 0, body.size());
    RecordBuilder{out, record.type(), record.misc()}
        .put_bytes(body.first(body.size() - trailer))
        .put_bytes(ByteBuffer(8 - body.size() % 8))
        .put_bytes(body.last(trailer))
        .finish();
  }

  void add_build_ids(Bytes record) {
    HeaderFeatures found;
    decode_feature(Feature::build_id, record, found);
    for (BuildIdEntry& entry : found.build_ids) add_build_id(std::move(entry));
  }

  /// perf looks for its own types of record only outside the compressed ones.
  void write_plain(Bytes record) {
    if (compressor_) drain();
    if (compressor_) return put(record);
    check_open();
    append_bytes(waiting_, record);
    if (waiting_.size() >= buffer_size) drain();
  }

  void drain() {
    if (compressor_) compressor_->compress(waiting_, compressed_);
    put(compressor_ ? compressed_ : waiting_);
    waiting_.clear();
    compressed_.clear();
  }

  void put(Bytes bytes) {
    check_open();
    // While it is out of its place, an exception closes it.
    Descriptor file = std::move(file_);
    write_all(file.get(), bytes, name_);
    file_ = std::move(file);
    written_ += bytes.size();
  }

  void put_header() {
    const ssize_t size =
        retry_interrupted([&] { return pwrite(file_.get(), &header_, sizeof header_, 0); });
    if (size != sizeof header_) fail_to_write(size < 0 ? errno : ENOSPC);
  }

  std::string name_;
  std::vector<RecordedEvent> events_;
  HeaderFeatures features_;
  std::optional<RecordCompressor> compressor_;
  pid_t owner_ = getpid();
  Descriptor file_;  // empty once it is finished or has failed
  bool pipe_ = false;
  FileHeader header_;
  ByteBuffer waiting_;
  ByteBuffer compressed_;
  uint64_t written_ = 0;
  uint64_t record_bytes_ = 0;
  bool round_is_empty_ = true;
};

RecordingWriter::RecordingWriter(const std::string& path, std::vector<RecordedEvent> events,
                                 HeaderFeatures features, const RecordingWriterOptions& options)
    : state_(std::make_unique<State>(path, std::move(events), std::move(features),
                                     options.compression_level)) {
  Descriptor file = create_recording_file(path, options.keep_old);
  const bool pipe = lseek(file.get(), 0, SEEK_CUR) != 0;
  state_->start(std::move(file), pipe);
}

RecordingWriter::RecordingWriter(int fd, const std::string& name, std::vector<RecordedEvent> events,
                                 HeaderFeatures features, const RecordingWriterOptions& options)
    : state_(std::make_unique<State>(name, std::move(events), std::move(features),
                                     options.compression_level)) {
  Descriptor copy{fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (const int error = errno; !copy) fail_errno(error, "cannot write {}", printable(name));
  state_->start(std::move(copy), true);
}

RecordingWriter::RecordingWriter(RecordingWriter&& other) noexcept = default;
RecordingWriter& RecordingWriter::operator=(RecordingWriter&& other) noexcept = default;
RecordingWriter::~RecordingWriter() = default;

void RecordingWriter::write(const Record& record) { state_->write(record); }
void RecordingWriter::write(Bytes records, Bytes rest) { state_->write(records, rest); }
void RecordingWriter::end_round() { state_->end_round(); }
void RecordingWriter::flush() { state_->flush(); }
void RecordingWriter::finish() { state_->finish(); }
HeaderFeatures& RecordingWriter::features() noexcept { return state_->features(); }
uint64_t RecordingWriter::size() const noexcept { return state_->size(); }
uint64_t RecordingWriter::record_bytes() const noexcept { return state_->record_bytes(); }

void RecordingWriter::add_build_id(BuildIdEntry entry) {
  if (entry.build_id.size() > 20)
    fail(std::errc::value_too_large,
         "the build id of {} has {} bytes, and a recording holds at most 20; pass the first 20",
         printable(entry.path), entry.build_id.size());
  state_->add_build_id(std::move(entry));
}

}  // namespace libprof::inline v1
