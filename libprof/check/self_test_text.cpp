#include <libprof/self_test.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/json.hpp"
#include "libprof/base/number_text.hpp"
#include "libprof/base/table.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

using Status = SelfTestResult::Status;

constexpr size_t detail_indent = 7;

std::string figures_table(const SelfTestResult& result, bool verbose) {
  std::vector<TableWriter::Column> columns = {{"expected", "expected", true, 13},
                                              {"measured", "measured", true, 13}};
  if (verbose) columns.push_back({"tolerance", "tolerance", true, 11});
  columns.push_back({"what", "of"});
  TableWriter table{columns, {.indent = detail_indent}};
  for (const SelfTestFigure& figure : result.figures) {
    const auto add = [&](double value) {
      table.number(value, fixed_text(value, figure.unit.empty() ? 0 : 1, true) + figure.unit);
    };
    add(figure.expected);
    add(figure.measured);
    if (verbose) add(figure.tolerance);
    table.text(figure.passed() ? figure.what : figure.what + ": wrong");
  }
  return table.to_string();
}

void write_members(JsonWriter<std::string>& json, const SelfTest& test) {
  json.member("number", test.number).member("name", test.name).member("title", test.title);
}

}  // namespace

std::string to_string(const SelfTest& test) {
  return str_format("{:>3}: {:<18} {}", test.number, test.name, test.title);
}

std::string to_string(const SelfTestResult& result, bool verbose) {
  std::string text = str_format("{:<67}: {}\n", to_string(result.test),
                                result.status == Status::passed   ? "Ok"
                                : result.status == Status::failed ? "FAILED!"
                                                                  : "Skip");
  const auto add_line = [&](const std::string& line) {
    str_append(text, "{:{}}{}\n", "", detail_indent, printable(line));
  };
  if (!result.figures.empty()) text += figures_table(result, verbose);
  if (!result.reason.empty())
    add_line((result.figures.empty() ? "" : "not measured: ") + result.reason);
  if (verbose)
    for (const std::string& note : result.notes) add_line(note);
  return text;
}

std::string to_json(const SelfTest& test) {
  std::string text;
  JsonWriter json{text};
  json.object([&] { write_members(json, test); });
  return text;
}

std::string to_json(const SelfTestResult& result) {
  std::string text;
  JsonWriter json{text};
  json.object([&] {
    write_members(json, result.test);
    json.member("status", result.status == Status::passed   ? "passed"
                          : result.status == Status::failed ? "failed"
                                                            : "skipped");
    json.member("reason", result.reason);
    json.key("figures").objects(result.figures, [&](const SelfTestFigure& figure) {
      json.member("what", figure.what).member("unit", figure.unit);
      json.member("expected", figure.expected).member("measured", figure.measured);
      json.member("tolerance", figure.tolerance).member("passed", figure.passed());
    });
    json.key("notes").column(result.notes);
  });
  return text;
}

}  // namespace libprof::inline v1
