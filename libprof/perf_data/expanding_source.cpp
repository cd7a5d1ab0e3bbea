#include <algorithm>
#include <utility>
#include <vector>

#include "libprof/base/format.hpp"
#include "libprof/perf_data/compression.hpp"
#include "libprof/perf_data/format.hpp"
#include "libprof/perf_data/source.hpp"

namespace libprof::inline v1 {
namespace {

// These limits guard against decompression bombs. Real recordings compress 3 to 50 times, and up to
// 1,000 times with huge, empty stack dumps. Each real record takes some compressed bytes, because
// its timestamp is new.
constexpr uint64_t free_bytes = 128 << 20;
constexpr uint64_t most_bytes_per_byte = 4096;
constexpr uint64_t free_records = 2 << 20;
// A reader of a stream passes its output on after each round, which writers do not compress.
constexpr uint64_t free_rounds = 1 << 16;

/// A buffer that is filled at its end and used up from its start.
class Window {
 public:
  explicit Window(Bytes start = {})
      : bytes_(std::max<size_t>(start.size(), 256 << 10)), end_(start.size()) {
    std::copy(start.begin(), start.end(), bytes_.begin());
  }

  Bytes held() const { return Bytes{bytes_}.subspan(begin_, end_ - begin_); }
  /// Good until the next call of `room`.
  Bytes take(size_t size) {
    begin_ += size;
    return Bytes{bytes_}.subspan(begin_ - size, size);
  }
  std::span<std::byte> room() {
    std::memmove(bytes_.data(), bytes_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    return std::span{bytes_}.subspan(end_);
  }
  void add(size_t size) { end_ += size; }

 private:
  std::vector<std::byte> bytes_;
  size_t begin_ = 0;
  size_t end_;
};

/// 0 unless all of the first record is there.
size_t first_record_size(Bytes bytes) {
  if (bytes.size() < sizeof(perf_event_header)) return 0;
  const size_t size = load_unaligned<perf_event_header>(bytes.data()).size;
  if (size < sizeof(perf_event_header))
    throw StreamDamage{str_format("a record claims {} bytes", size)};
  return size <= bytes.size() ? size : 0;
}

/// A record may start in one compressed record and end in a later one, with plain records between.
/// So only whole records are passed on.
class ExpandingSource : public ByteSource {
 public:
  ExpandingSource(Bytes start, ByteSource& rest, const std::string& name)
      : source_(rest), decompressor_(name), outer_(start) {}

  size_t read(std::span<std::byte> buffer) override {
    while (ready_.empty())
      if (!advance()) return 0;
    const size_t size = std::min(buffer.size(), ready_.size());
    std::memcpy(buffer.data(), ready_.data(), size);
    ready_ = ready_.subspan(size);
    return size;
  }

 private:
  bool advance() {
    if (take_inner_records()) return true;
    if (!compressed_.empty() || filled_inner_) {
      expand();
    } else if (payload_left_ > 0 && !outer_.held().empty()) {
      ready_ = outer_.take(std::min<uint64_t>(payload_left_, outer_.held().size()));
      payload_left_ -= ready_.size();
    } else if (const size_t size = payload_left_ ? 0 : first_record_size(outer_.held())) {
      take_outer_record(size);
    } else if (const size_t got = source_.read(outer_.room())) {
      outer_.add(got);
    } else {
      // The input has ended. Any leftover is passed on as less than a record header, so that the
      // reader reports a truncated recording.
      Window& cut = outer_.held().empty() ? inner_ : outer_;
      ready_ = cut.take(std::min(cut.held().size(), sizeof(perf_event_header) - 1));
      outer_.take(outer_.held().size());
      inner_.take(inner_.held().size());
      return !ready_.empty();
    }
    return true;
  }

  bool take_inner_records() {
    const Bytes held = inner_.held();
    size_t whole = 0;
    // Damage is raised once the records before it have been passed on.
    try {
      while (const size_t size = first_record_size(held.subspan(whole))) {
        rounds_ += RecordType{load_unaligned<uint32_t>(&held[whole])} == RecordType::finished_round;
        whole += size;
        records_++;
      }
    } catch (const StreamDamage&) {
      if (whole == 0) throw;
    }
    ready_ = inner_.take(whole);
    return whole > 0;
  }

  void take_outer_record(size_t size) {
    ready_ = outer_.take(size);
    payload_left_ = payload_size(ready_);
    Cursor fields{ready_};
    const auto type = static_cast<RecordType>(fields.read<perf_event_header>().type);
    if (!is_compressed(type)) return;
    compressed_ = type == RecordType::compressed ? fields.rest() : fields.take(fields.u64());
    if (!fields.ok()) throw StreamDamage{"a compressed record is shorter than its data"};
  }

  void expand() {
    if (bytes_out_ > free_bytes + most_bytes_per_byte * bytes_in_ ||
        records_ > free_records + bytes_in_ || rounds_ > free_rounds + bytes_in_ / 16)
      throw StreamDamage{str_format(
          "{} compressed bytes expand to {} records of {} bytes, which is past the limit of one "
          "record and {} bytes for each byte",
          bytes_in_, records_, bytes_out_, most_bytes_per_byte)};
    const std::span<std::byte> room = inner_.room();
    const size_t before = compressed_.size();
    const size_t size = decompressor_.expand(compressed_, room);
    inner_.add(size);
    filled_inner_ = size == room.size();
    bytes_in_ += before - compressed_.size();
    bytes_out_ += size;
  }

  ByteSource& source_;
  RecordDecompressor decompressor_;
  Window outer_;
  Window inner_;
  Bytes ready_;       // in either window
  Bytes compressed_;  // in outer_
  bool filled_inner_ = false;
  uint64_t payload_left_ = 0;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
  uint64_t records_ = 0;
  uint64_t rounds_ = 0;
};

}  // namespace

std::unique_ptr<ByteSource> expanding_source(Bytes start, ByteSource& rest,
                                             const std::string& name) {
  return std::make_unique<ExpandingSource>(start, rest, name);
}

}  // namespace libprof::inline v1
