#pragma once

#include <libprof/record.hpp>

#include "libprof/record/encode.hpp"

namespace libprof::inline v1 {

/// `bytes` holds whole records.
template <class Visit>
void for_each_record(const Decoder& decoder, Bytes bytes, Visit&& visit) {
  while (!bytes.empty()) {
    const Record record = decoder.decode(bytes);
    bytes = bytes.subspan(record.bytes().size());
    visit(record);
  }
}

/// A copy of a sample that has this stack dump, and next to no room beyond it.
void append_with_dump(ByteBuffer& out, const Record& record, const Sample& sample, Bytes dump);

}  // namespace libprof::inline v1
