// Prints the median of the numbers in a text that it makes. It is the subject of the case study in
// docs/profiling.md, and has the hot spot that is found there.
//
// usage: median [LINES]

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace {

std::string make_text(long lines) {
  std::mt19937 random{1};  // NOLINT: the same numbers in every run
  std::string text;
  for (long line = 0; line < lines; line++) text += std::to_string(random() % 1000) + '\n';
  return text;
}

[[gnu::noinline]] std::vector<long> parse(const char* text) {
  std::vector<long> numbers;
  long number = 0;
  for (int used = 0; std::sscanf(text, "%ld%n", &number, &used) == 1; text += used)  // NOLINT
    numbers.push_back(number);
  return numbers;
}

[[gnu::noinline]] long median(std::vector<long> numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers[numbers.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const long lines = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 300'000;
  std::printf("%ld\n", median(parse(make_text(std::max(lines, 1L)).c_str())));
}
