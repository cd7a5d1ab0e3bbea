#include <algorithm>

#include <libprof/latency.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/number_text.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint64_t longest_bar = 40;

/// With three digits, as "1.25 ms".
std::string duration_text(std::chrono::nanoseconds duration) {
  constexpr std::string_view units[] = {"ns", "us", "ms", "s"};
  auto value = static_cast<double>(duration.count());
  size_t unit = 0;
  for (; value >= 999.5 && unit < 3; unit++) value /= 1000;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return str_format("{} {}", fixed_text(value, decimals), units[unit]);
}

std::string calls_text(uint64_t count) { return fixed_text(static_cast<double>(count), 0); }

std::vector<std::pair<std::string_view, std::chrono::nanoseconds>> figures_of(
    const Durations& calls) {
  return {{"min", calls.min()},
          {"p50", calls.percentile(50)},
          {"p90", calls.percentile(90)},
          {"p99", calls.percentile(99)},
          {"p99.9", calls.percentile(99.9)},
          {"max", calls.max()},
          {"mean", calls.mean()},
          {"total", calls.total()}};
}

void append_histogram(std::string& out, const Durations& calls) {
  const std::vector<Durations::Bucket> buckets = calls.histogram();
  uint64_t most = 1;
  for (const Durations::Bucket& bucket : buckets) most = std::max(most, bucket.count);
  for (const auto& [from, to, count] : buckets)
    str_append(out, "{:>10} - {:>7} {:>12}{}{}\n", duration_text(from), duration_text(to),
               calls_text(count), count ? "  " : "",
               std::string((count * longest_bar + most - 1) / most, '#'));
}

}  // namespace

std::string to_string(const Latencies& latencies) {
  std::string out;
  for (const auto& [function, calls, unfinished] : latencies.functions) {
    str_append(
        out, "{}{}: {} {}{}\n", out.empty() ? "" : "\n", printable(function),
        calls_text(calls.count()), calls.count() == 1 ? "call" : "calls",
        unfinished ? str_format(", and {} that did not return", calls_text(unfinished)) : "");
    if (calls.count() == 0) continue;
    std::string values;
    out += '\n';
    for (const auto& [name, value] : figures_of(calls)) {
      str_append(out, "{:>10}", name);
      str_append(values, "{:>10}", duration_text(value));
    }
    str_append(out, "\n{}\n\n", values);
    append_histogram(out, calls);
  }
  return out;
}

std::string to_json(const Latencies& latencies) {
  std::string out;
  for (const auto& [function, calls, unfinished] : latencies.functions) {
    append_json_string(out += R"({"function":)", function);
    str_append(out, R"(,"calls":{},"unfinished":{})", calls.count(), unfinished);
    if (calls.count())
      for (const auto& [name, value] : figures_of(calls)) {
        std::string key{name};
        std::erase(key, '.');
        str_append(out, R"(,"{}_ns":{})", key, value.count());
      }
    out += R"(,"histogram":[)";
    for (const auto& [from, to, count] : calls.histogram())
      str_append(out, R"({}{{"from_ns":{},"to_ns":{},"calls":{}}})", out.ends_with('[') ? "" : ",",
                 from.count(), to.count(), count);
    out += "]}\n";
  }
  return out;
}

}  // namespace libprof::inline v1
