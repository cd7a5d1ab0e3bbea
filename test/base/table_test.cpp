#include "libprof/base/table.hpp"

#include <gmock/gmock.h>

#include <random>

#include <libprof/warning.hpp>

#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using Format = TableStyle::Format;

std::string two_rows(const TableStyle& style) {
  TableWriter table{{{"share", "Share", true}, {"name", "Name"}, {"calls", "Calls", true}}, style};
  table.number(12.345, "12.3%").text("a,\"b\"").count(UINT64_MAX, "many");
  table.number(NAN, "").text("=1+1\n").count(7);
  return table.to_string();
}

TEST(TableWriter, WritesTheSameRowsInEachFormat) {
  EXPECT_EQ(two_rows({.commented = true}),
            "# Share  Name    Calls\n"
            "# .....  ......  .....\n"
            "#\n"
            "  12.3%  a,\"b\"    many\n"
            "         =1+1\\n      7\n");
  EXPECT_EQ(two_rows({.format = Format::separated}),
            "Share,Name,Calls\n12.3%,a.\"b\",many\n,'=1+1\\n,7\n");
  EXPECT_EQ(two_rows({.format = Format::csv}),
            "share,name,calls\n12.345,\"a,\"\"b\"\"\",18446744073709551615\n,'=1+1\\n,7\n");
  EXPECT_EQ(two_rows({.format = Format::json}),
            R"({"share":12.345,"name":"a,\"b\"","calls":18446744073709551615})"
            "\n"
            R"({"share":null,"name":"=1+1\u000a","calls":7})"
            "\n");
}

TEST(TableWriter, KeepsEveryKindOfFormulaText) {
  for (const std::string name : {"=A1", "+A1", "-A1", "@A1", "  =A1", "\"=A1\""})
    EXPECT_EQ(without_formula(name), "'" + name);
  for (const std::string name : {"", " ", "a=1", "[.] -f"}) EXPECT_EQ(without_formula(name), name);
}

TEST(JsonWriter, WritesAnyBytesSoThatPythonReadsThem) {
  REQUIRE(!find_program("python3").empty(), "needs Python");
  std::mt19937 random{7};
  std::string text;
  JsonWriter json{text, {.in_html = true}};
  json.array([&] {
    for (int round = 0; round < 500; round++) {
      std::string bytes(random() % 12, '\0');
      for (char& byte : bytes) byte = static_cast<char>(random() % (round % 2 ? 128 : 256));
      json.object([&] {
        json.untrusted_key("k" + bytes).value(bytes);
        if (round % 2) json.key("codes").column(bytes, [](char c) { return int{c}; });
      });
    }
  });
  EXPECT_EQ(text.find('<'), text.npos);
  const ScratchFolder folder;
  const Outcome outcome = run({"python3", "-c", R"(
import json, sys
rows = json.load(open(sys.argv[1], encoding="utf-8"))
assert all(row["k" + (s := bytes(row["codes"]).decode())] == s for row in rows[1::2])
print(len(rows)))",
                               folder.write("rows.json", text)});
  EXPECT_EQ(outcome.out, "500\n") << outcome;
}

TEST(Warning, HasItsKindItsFiguresAndTheOptionThatHelps) {
  Warnings warnings;
  for (int twice = 0; twice < 2; twice++)
    warnings.add(Warning::Kind::lost_records, "raise `ulimit -l` or `SamplerOptions::ring_size`", 3,
                 10);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_EQ(warnings[0].kind, Warning::Kind::lost_records);
  EXPECT_EQ(warnings[0].count, 3U);
  EXPECT_EQ(warnings[0].total, 10U);
  EXPECT_EQ(warnings[0].option, "SamplerOptions::ring_size");
  const std::vector<std::string> messages = warnings;
  EXPECT_THAT(messages, testing::ElementsAre(testing::StartsWith("raise")));
}

}  // namespace
}  // namespace libprof::test
