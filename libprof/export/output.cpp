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

JsonOutput& JsonOutput::key(std::string_view name) {
  separated() << '"' << name << "\":";
  follows_value_ = false;
  return *this;
}

void JsonOutput::value(std::string_view text) {
  std::string quoted;
  append_json_string(quoted, text);
  std::string_view rest = quoted;
  separated();
  for (size_t at = 0; (at = rest.find('<')) != rest.npos; rest.remove_prefix(at + 1))
    out_ << rest.substr(0, at) << "\\u003c";
  out_ << rest;
}

void JsonOutput::value(double number) { separated() << str_format("{}", number); }

}  // namespace libprof::inline v1
