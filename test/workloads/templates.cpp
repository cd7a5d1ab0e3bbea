// Templates, lambdas and inlined calls. The label `marked` lies in leaf, which is inlined into
// Box<long>::middle, and that into outer. With -DWITH_LIBRARY there is much more of the same.

namespace shapes {

volatile long sink;

[[gnu::always_inline]] inline void leaf(long value) {
  asm volatile(".globl marked; .hidden marked; marked: nop" : : "r"(value));  // line 9
}

template <class T>
struct Box {
  T value;
  [[gnu::always_inline]] void middle() const {
    leaf(value * 3);  // line 16
    sink = value;
  }
};

[[gnu::noinline]] void outer(long value, const char* text) {
  if (__builtin_expect(!text, 0)) __builtin_trap();
  Box<long>{value}.middle();  // line 23
  sink = static_cast<unsigned char>(*text);
}

[[gnu::noinline]] static void hidden(long value) {
  const auto twice = [](long x) __attribute__((noinline)) { sink = 2 * x; };
  twice(value);
  sink = value;
}

// The linker's --gc-sections leaves its debug information at address 0.
void unused(long value) {
  asm volatile(".fill 8192, 4, 0");
  sink = value;
}

}  // namespace shapes

extern "C" int puts(const char*);
extern "C" [[gnu::noinline]] void calls_out(const char* text) { shapes::sink = puts(text); }

#ifdef WITH_LIBRARY
#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <unordered_map>

std::map<std::string, int> count_words(const std::string& text) {
  std::unordered_map<std::string, std::function<int(int)>> weights;
  std::vector<std::string> words;
  const std::regex word{"\\w+"};
  for (std::sregex_iterator match{text.begin(), text.end(), word}, end; match != end; ++match)
    words.push_back(match->str());
  std::stable_sort(words.begin(), words.end(),
                   [](auto& a, auto& b) { return a.size() < b.size(); });
  std::map<std::string, int> counts;
  for (const std::string& found : words) {
    weights.emplace(found, [&](int count) { return count + static_cast<int>(words.size()); });
    counts[found] = weights[found](counts[found]);
  }
  return counts;
}
#endif

int main(int argc, char** argv) {
  shapes::outer(argc, argv[0]);
  shapes::hidden(argc);
  calls_out(argv[0]);
}
