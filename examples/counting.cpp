// Counts a matrix that is summed by rows, and then by columns.

#include <iostream>
#include <vector>

#include <libprof/counters.hpp>

namespace {

constexpr size_t side = 2048;

long sum(const std::vector<int>& matrix, size_t outer_step, size_t inner_step) {
  long total = 0;
  for (size_t i = 0; i < side; i++)
    for (size_t j = 0; j < side; j++) total += matrix[i * outer_step + j * inner_step];
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<int> matrix(side * side, 1);
  libprof::Counters counters{argc > 1 ? argv[1] : libprof::default_counter_events(1)};

  const libprof::Counts by_rows = counters.measure([&] { return sum(matrix, side, 1); });
  const libprof::Counts by_columns = counters.measure([&] { return sum(matrix, 1, side); });

  std::cout << "By rows:\n" << by_rows << "\nBy columns:\n" << by_columns;
  std::cout << "\nWhat columns add, per row:\n" << (by_columns - by_rows) / side;
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
