#include "libprof/export/output.hpp"

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {

ExportFile& ExportFile::operator<<(std::string_view text) {
  if ((buffer_ << text).size() >= size_t{1} << 18) flush();
  return *this;
}

void ExportFile::flush() {
  sink_(buffer_.view());
  buffer_.clear();
}

}  // namespace libprof::inline v1
