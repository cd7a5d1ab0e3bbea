// What needs no privileges: finding places and saying what is wrong with a description.

#include <random>

#include "libprof/probe/request.hpp"
#include "test/probe/probed.hpp"

namespace libprof::test {
namespace {

std::string refusal(const std::string& path, const std::string& description) {
  return error_of([&] { ProbeFinder::of_file(path).find(description); });
}

TEST(ProbeSyntax, KeepsCppNamesWhole) {
  for (const std::string name : {"a::b", "a::f(int, char const*) const", "f<std::pair<int, char> >",
                                 "A::operator+", "A::operator()", "A::operator==", "operator<<",
                                 "operator new", "A::operator=", "(anonymous namespace)::f"}) {
    const ProbeRequest request = parse_probe_request(" g:e=" + name + "%RETURN\tv=$retval:S8 \r\n");
    EXPECT_EQ(request.function, name);
    EXPECT_TRUE(request.at_return);
    EXPECT_EQ(
        request.group + request.event + request.arguments.at(0).name + request.arguments[0].type,
        "gevs8");
    EXPECT_EQ(parse_probe_request(name).function, name);
  }
  EXPECT_EQ(parse_probe_request("a::f@x.cpp:3").file, "x.cpp");
  EXPECT_EQ(parse_probe_request("a\\+b.c:4").file, "a+b.c");
  EXPECT_EQ(parse_probe_request("f+0x10").offset, 16);
  EXPECT_EQ(parse_probe_request("sdt_demo:tick").marker, "demo:tick");
  EXPECT_EQ(parse_probe_request("f ns::total").arguments.at(0).expression, "ns::total");
}

TEST(ProbeFinder, ExplainsEachMistake) {
  const std::string before_blank = std::to_string(probed_line("// after a blank line") - 2);
  const std::string blank = std::to_string(probed_line("// after a blank line") - 1);
  const std::pair<std::string, std::string> cases[] = {
      {"descibe", "has no function 'descibe'; did you mean 'describe'"},
      {"foldd", "did you mean 'folded'"},
      {"probed.c:" + blank, "has no code; try 'probed.c:" + before_blank + "' or"},
      {"describe:900", "has no code in 'describe'"},
      {"probe.c:5", "did you mean 'probed.c'"},
      {"probed.c", "a file needs a line"},
      {"describe@other.c", "not defined in a file named 'other.c'"},
      {"describe+99999", "lies past the function's"},
      {"describe:2+4", "only one of"},
      {"folded%return", "inlined wherever it is called"},
      {probed_point("// gone is dead") + " gone", "'gone' is optimised out at forgets+"},
      {probed_point("// gone is dead") + " gone", "these can be read there: kept"},
      {"describe nmber",
       "'nmber' is no variable at describe+0; these can be read there: number, text"},
      {"describe item->nme", "'struct item' has no member 'nme'; did you mean 'name'"},
      {"describe item.id", "is a pointer; write '->'"},
      {"describe item->scores", "no single value"},
      {"describe number:string", "neither an array of characters"},
      {"describe $retval", "probe 'describe%return'"},
      {"describe%return number", "gone when it returns"},
      {"counted%return $retval", "returns nothing"},
      {"%demo:tock", "did you mean 'demo:tick'"},
      {"9lives=describe", "starts with no digit"}};
  const ProbeFinder finder = ProbeFinder::of_file(probed());
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { finder.find(each.first); }), HasSubstr(each.second)) << each.first;
  EXPECT_THAT(refusal(probed("cc -O1"), "describe number"), HasSubstr("compile it with -g"));
  EXPECT_THAT(refusal("/no/such/file", "main"), HasSubstr("/no/such/file"));
  EXPECT_THAT(refusal(overloads(), "add"), HasSubstr("did you mean 'shop::Cart::add'"));
  EXPECT_THAT(refusal(overloads(), "shop::Cart::add(long)"), HasSubstr("'shop::Cart::add(int)'"));
  EXPECT_THAT(error_of([] { ProbeFinder::of_file(probed(), {.max_places = 1}).find("folded"); }),
              HasSubstr("in 2 places, and the limit is 1"));
}

TEST(ProbeFinder, TakesOnlyTheOffsetsAtWhichObjdumpHasInstructions) {
  const Outcome listing =
      run({"objdump", "--disassemble=describe", "--no-show-raw-insn", probed()});
  std::vector<uint64_t> starts;
  for (const std::string& line : lines_of(listing.out))
    if (line.find(":\t") != line.npos) starts.push_back(std::stoul(line, nullptr, 16));
  ASSERT_GT(starts.size(), 3) << listing;
  const ProbeFinder finder = ProbeFinder::of_file(probed());
  REQUIRE(finder.find("describe+" + std::to_string(starts[1] - starts[0])).at(0).warnings.empty(),
          "needs the disassembler");
  for (uint64_t address = starts[0]; address <= starts.back(); address++)
    EXPECT_THAT(
        error_of([&] { finder.find("describe+" + std::to_string(address - starts[0])); }),
        HasSubstr(std::count(starts.begin(), starts.end(), address) ? "nothing was thrown"
                                                                    : "inside an instruction"));
}

TEST(ProbeFinder, ShortensLongNamesAndKeepsThemApart) {
  const std::vector<Probe> probes = ProbeFinder::of_file(overloads()).find("shop::a_name*%return");
  ASSERT_EQ(probes.size(), 2);
  EXPECT_NE(probes[0].name, probes[1].name);
  for (const Probe& probe : probes)
    EXPECT_TRUE(is_probe_name(probe.name) && probe.name.ends_with("__return"));
}

TEST(ProbeFinder, FindsEveryFunctionThatItLists) {
  const ProbeFinder finder = ProbeFinder::of_file(overloads());
  EXPECT_THAT(finder.functions("shop::*"), Contains("shop::Cart::add(char const*, int)"));
  for (const std::string& name : finder.functions()) EXPECT_EQ(finder.find(name).size(), 1) << name;
}

TEST(ProbeFinder, ListsLinesAndVariables) {
  const ProbeFinder finder = ProbeFinder::of_file(probed());
  const ProbeLines function = finder.lines("describe");
  EXPECT_THAT(function.lines.front().text, HasSubstr("int describe("));
  EXPECT_EQ(function.lines.back().text, "}");
  for (const ProbeLines::Line& line : function.lines) {
    const std::string problem =
        error_of([&] { finder.find("describe:" + std::to_string(line.number)); });
    EXPECT_EQ(line.has_code || line.number == 0, problem == "nothing was thrown") << line.text;
  }
  EXPECT_EQ(finder.lines("probed.c:10-12").lines.size(), 3);
  EXPECT_EQ(finder.lines("describe:2+2").lines.at(1).number, 3);

  const std::vector<ProbeVariables> copies = finder.variables("folded");
  ASSERT_EQ(copies.size(), 2);
  EXPECT_EQ(copies[0].variables.at(0).type + " " + copies[0].variables[0].name, "int step");
}

TEST(ProbeFinder, TakesKernelArgumentsFromBtf) {
  REQUIRE(exists("/sys/kernel/btf/vmlinux"), "needs the kernel's BTF");
  const ProbeFinder kernel = ProbeFinder::of_kernel();
  EXPECT_THAT(
      kernel.find("vfs_read count file->f_flags").at(0).definitions().at(0),
      testing::MatchesRegex(
          R"(p:probe/vfs_read \w+\+[0-9]+ count=%(dx|x2):x64 f_flags=\+[0-9]+\(%(di|x0)\):x32)"));
  EXPECT_THAT(error_of([&] { kernel.find("vfs_raed"); }), HasSubstr("'vfs_read'"));
}

TEST(ProbeFinder, TakesKernelPlacesFromAVmlinux) {
  const std::string image = probed("cc -O2 -g -Wl,--defsym=_text=counted");
  const ProbeFinder kernel = ProbeFinder::of_kernel({}, {.symbols = {.vmlinux = image}});
  EXPECT_THAT(kernel.find("folded total").at(0).definitions(),
              testing::Each(testing::MatchesRegex(
                  R"(p:probe/folded pass_values\+[0-9]+ total=@_text\+[0-9]+:s64)")));
}

TEST(ProbeFinder, AnyDescriptionGivesProbesOrAnError) {
  const Words pieces = {"describe", "folded", "probed.c", ":",  "2",      "+",    "%return",
                        "@",        " ",      " item",    "->", "next",   "[",    "]",
                        ".",        "scores", ":string",  "=",  " $vars", "$arg", "(",
                        "\\",       "\"",     ";",        "*",  "%"};
  const ProbeFinder finder = ProbeFinder::of_file(probed());
  std::mt19937 random{8};
  int found = 0;
  for (int round = 0; round < 1000; round++) {
    std::string text = pieces[random() % 3];
    for (size_t count = random() % 6; count > 0; count--) text += pieces[random() % pieces.size()];
    try {
      for (const Probe& probe : finder.find(text)) found += is_probe_name(probe.name);
    } catch (const Error& error) {
      EXPECT_GT(std::string_view{error.what()}.size(), 20) << text;
    }
  }
  EXPECT_GT(found, 100);
}

}  // namespace
}  // namespace libprof::test
