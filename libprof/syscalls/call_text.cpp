#include <algorithm>
#include <cstring>

#include "libprof/base/json.hpp"
#include "libprof/base/text.hpp"
#include "libprof/syscalls/argument_text.hpp"
#include "libprof/syscalls/call_tracker.hpp"
#include "libprof/syscalls/numbers.hpp"

namespace libprof::inline v1 {
namespace {

/// Where perf aligns the results, from the start of a call's name.
constexpr size_t call_width = 70;

/// With three decimals, in at least `width` columns.
void append_milliseconds(std::string& out, uint64_t nanoseconds, size_t width) {
  char text[24];
  char* const end = text + sizeof text;
  char* next = end;
  uint64_t rest = (nanoseconds + 500) / 1000;
  for (int place = 0; place < 4 || rest; ++place, rest /= 10) {
    if (place == 3) *--next = '.';
    *--next = static_cast<char>('0' + rest % 10);
  }
  while (next > end - width) *--next = ' ';
  out.append(next, end - next);
}

void append_prefix(std::string& out, const CallFacts& facts, const SystemCallStyle& style) {
  const SystemCall call = facts.view();
  if (const auto time = call.time())
    append_milliseconds(
        out, *time - (style.absolute_time ? 0 : std::min(*time, facts.tracker.first_time())), 10);
  else
    out += "         ?";
  if (const auto duration = call.duration()) {
    append_milliseconds(out += " (", duration->count(), 6);
    out += " ms): ";
  } else {
    out += " (         ): ";
  }
  if (style.comm) {
    const std::string_view comm = call.comm();
    const auto is_plain = [](char each) { return each >= ' ' && each <= '~'; };
    (std::all_of(comm.begin(), comm.end(), is_plain) ? out += comm : out += printable(comm)) += '/';
  }
  append_number(out, call.tid());
  out += ' ';
}

void append_outcome(std::string& out, const CallFacts& facts) {
  const SystemCall call = facts.view();
  if (call.state() == SystemCall::State::blocked) {
    out += "...";
  } else if (call.state() == SystemCall::State::unfinished) {
    out += "= ?";
  } else if (call.state() == SystemCall::State::interrupted) {
    out.append("= ? ").append(error_name(call.error())) += " (Interrupted by a signal)";
  } else if (call.error()) {
    const char* description = strerrordesc_np(call.error());
    out.append("= -1 ").append(error_name(call.error()));
    if (description) out.append(" (").append(description) += ')';
  } else {
    const auto& results = facts.signature.results;
    const auto result = std::find_if(results.begin(), results.end(),
                                     [&](const Argument& each) { return facts.applies(each); });
    ArgumentPrinter{out += "= ", facts}.integer(*call.result(), result->integer,
                                                result->treatment.style);
  }
}

void append_call_text(std::string& out, const CallFacts& facts, const SystemCallStyle& style) {
  append_prefix(out, facts, style);
  const size_t start = out.size();
  if (facts.end && (facts.announced || facts.entry.head.time == 0)) out += " ... [continued]: ";
  if (facts.entry.head.abi != trace_abi_native)
    (out += '[').append(abi_name(facts.entry.head.abi)) += "] ";
  out.append(facts.signature.name) += '(';
  ArgumentPrinter printer{out, facts};
  bool first = true;
  facts.for_each_argument([&](const Argument& argument) {
    if (!std::exchange(first, false)) out += ", ";
    out.append(argument.name) += ": ";
    printer.argument(argument);
  });
  out += ')';
  out.append(call_width - std::min(out.size() - start, call_width - 1), ' ');
  append_outcome(out, facts);
}

void append_call_json(std::string& out, const SystemCall& call) {
  constexpr std::string_view states[] = {"returned", "interrupted", "blocked", "unfinished"};
  JsonWriter json{out};
  json.object([&] {
    json.member("name", call.name()).member("abi", call.abi()).member("number", call.number());
    json.member("pid", call.pid()).member("tid", call.tid()).member("comm", call.comm());
    json.member("state", states[static_cast<int>(call.state())]);
    if (const auto time = call.time()) json.member("time_ns", *time);
    if (const auto duration = call.duration()) json.member("duration_ns", duration->count());
    if (const auto result = call.result()) json.member("result", *result);
    if (call.error()) json.member("error", error_name(call.error()));
    json.key("arguments").objects(call.arguments(), [&](const SystemCallArgument& argument) {
      json.member("name", argument.name).member("value", static_cast<int64_t>(argument.value));
      json.member("text", argument.text);
      if (argument.data) json.member("data", *argument.data);
    });
  });
}

}  // namespace

SystemCall::State SystemCall::state() const noexcept { return facts_->state; }
std::string_view SystemCall::name() const noexcept { return facts_->signature.name; }
std::string_view SystemCall::abi() const noexcept { return abi_name(facts_->entry.head.abi); }
int SystemCall::number() const noexcept { return facts_->entry.head.number; }
int SystemCall::pid() const noexcept { return facts_->entry.head.pid; }
int SystemCall::tid() const noexcept { return facts_->entry.head.tid; }
int SystemCall::error() const noexcept { return trace_error_of(result().value_or(0)); }

std::string_view SystemCall::comm() const noexcept {
  return text_before_nul(std::as_bytes(std::span{facts_->entry.comm}));
}

std::optional<uint64_t> SystemCall::time() const noexcept {
  if (facts_->entry.head.time == 0) return std::nullopt;
  return facts_->entry.head.time;
}

std::optional<std::chrono::nanoseconds> SystemCall::duration() const noexcept {
  if (!facts_->end || !time()) return std::nullopt;
  return std::chrono::nanoseconds{facts_->end->time -
                                  std::min<uint64_t>(*time(), facts_->end->time)};
}

std::optional<int64_t> SystemCall::result() const noexcept {
  if (!facts_->end) return std::nullopt;
  return facts_->end->result;
}

std::vector<SystemCallArgument> SystemCall::arguments() const {
  std::vector<SystemCallArgument> arguments;
  arguments.reserve(trace_arguments);
  facts_->for_each_argument([&](const Argument& argument) {
    const uint64_t bits = facts_->entry.arguments[argument.index];
    const bool is_integer = argument.treatment.form == Form::integer;
    SystemCallArgument& added = arguments.emplace_back(
        SystemCallArgument{argument.name, is_integer ? narrow(bits, argument.integer) : bits});
    ArgumentPrinter printer{added.text, *facts_};
    printer.argument(argument);
    added.data = printer.data(argument);
  });
  return arguments;
}

void SystemCall::append_to(std::string& out, const SystemCallStyle& style) const {
  style.json ? append_call_json(out, *this) : append_call_text(out, *facts_, style);
  out += '\n';
}

}  // namespace libprof::inline v1
