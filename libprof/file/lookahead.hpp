#pragma once

#include <libprof/recording.hpp>

#include "libprof/file/record_queue.hpp"

namespace libprof::inline v0 {

/// A glance past a recording's current record, for prefetching.
class RecordLookahead {
 public:
  /// `recording` may be null. It must outlive this, but may move.
  explicit RecordLookahead(const Recording* recording);

  /// Bytes that start with the record that will probably come next. None after a copy of a record,
  /// as another thread may be reading on.
  Bytes after(const Record& record) const {
    return &record == current_ ? queue_->upcoming() : Bytes{};
  }

 private:
  const Record* current_ = nullptr;
  const RecordQueue* queue_ = nullptr;
};

}  // namespace libprof::inline v0
