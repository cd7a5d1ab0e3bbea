#include "libprof/pmu/json.hpp"

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/pmu/state.hpp"

#if LIBPROF_HAVE_EVENT_TABLES
#include <nlohmann/json.hpp>
#endif

namespace libprof::inline v1 {

const TableValue& TableValue::operator[](std::string_view member) const {
  static const TableValue absent;
  for (const TableValue& child : children)
    if (child.key == member) return child;
  return absent;
}

#if LIBPROF_HAVE_EVENT_TABLES
namespace {

constexpr size_t max_depth = 16;
constexpr size_t max_values = 2'000'000;

// The handler of nlohmann's event-driven parser.
class TreeBuilder {
 public:
  explicit TreeBuilder(const std::string& path) : path_(path), open_(1) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add({.text = value ? "1" : "0"}); }
  bool number_integer(int64_t value) { return add({.text = std::to_string(value)}); }
  bool number_unsigned(uint64_t value) { return add({.text = std::to_string(value)}); }
  bool number_float(double value, const std::string&) {
    return add({.text = str_format("{}", value)});
  }
  bool string(std::string& value) { return add({.text = std::string{trim(value)}}); }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(TableValue::Kind::object); }
  bool start_array(size_t) { return open(TableValue::Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    key_ = name;
    return true;
  }

  bool parse_error(size_t, const std::string&, const std::exception& error) {
    const std::string_view what = error.what();
    fail_malformed(path_, printable(what.substr(what.find("] ") + 2, 200)));
  }

  TableValue take() { return std::move(open_[0].children.at(0)); }

 private:
  bool add(TableValue value) {
    if (++values_ > max_values || open_.size() > max_depth)
      fail(
          std::errc::value_too_large,
          "{} passes the limits for an event table, {} values and {} levels of nesting; check that "
          "it is one",
          printable(path_), max_values, max_depth);
    value.key = std::exchange(key_, {});
    open_.back().children.push_back(std::move(value));
    return true;
  }

  bool open(TableValue::Kind kind) {
    add({.kind = kind});
    open_.emplace_back();
    return true;
  }

  bool close() {
    std::vector<TableValue> children = std::move(open_.back().children);
    open_.pop_back();
    open_.back().children.back().children = std::move(children);
    return true;
  }

  const std::string& path_;
  std::vector<TableValue> open_;  // each gathers the children of one unfinished value
  std::string key_;
  size_t values_ = 0;
};

}  // namespace

TableValue read_json_table(const std::string& path) {
  const auto text = read_file(path, max_table_size);
  if (const int error = errno; !text) fail_errno(error, "cannot read {}", printable(path));
  TreeBuilder builder{path};
  nlohmann::json::sax_parse(*text, &builder);
  return builder.take();
}
#else
TableValue read_json_table(const std::string& path) {
  fail(std::errc::not_supported,
       "cannot read the event table {}: libprof was built without nlohmann-json; install it and "
       "build with -Devent_tables=enabled",
       printable(path));
}
#endif

}  // namespace libprof::inline v1
