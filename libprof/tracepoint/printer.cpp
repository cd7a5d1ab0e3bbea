#include "libprof/tracepoint/printer.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/tracepoint/pointer_text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr int most_width = 256;

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

void make_printable_from(std::string& out, size_t start) {
  if (std::all_of(out.begin() + start, out.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    return;
  const std::string safe = printable(std::string_view{out}.substr(start));
  out.replace(start, std::string::npos, safe);
}

/// A sample has one line.
std::string one_line(std::string text) {
  std::replace_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return printable(text);
}

}  // namespace

const PayloadPrinter& PayloadPrinter::of(const Tracepoint& tracepoint) {
  const Tracepoint::State& state = state_of(tracepoint);
  return *state.printer.get([&] { return std::make_shared<const PayloadPrinter>(state); });
}

PayloadPrinter::PayloadPrinter(const Tracepoint::State& tracepoint)
    : tracepoint_(tracepoint), call_(parse_print_call(tracepoint)) {
  if (call_ && split_format()) return;
  call_.reset();
  pieces_.clear();
}

bool PayloadPrinter::split_format() {
  std::span<const PrintExpression* const> arguments = call_->arguments;
  std::string_view format = call_->format;
  while (format.ends_with('\n')) format.remove_suffix(1);
  std::string literal;
  while (!format.empty()) {
    if (format[0] != '%' || format.starts_with("%%")) {
      literal += format[0];
      format.remove_prefix(format[0] == '%' ? 2 : 1);
      continue;
    }
    format.remove_prefix(1);
    Piece& piece = pieces_.emplace_back();
    piece.before = one_line(std::exchange(literal, {}));
    if (!read_conversion(format, piece, arguments)) return false;
  }
  if (!literal.empty()) pieces_.emplace_back().before = one_line(literal);
  return true;
}

bool PayloadPrinter::read_conversion(std::string_view& format, Piece& piece,
                                     std::span<const PrintExpression* const>& arguments) {
  const auto take = [&](std::string_view set) {
    if (format.empty() || !is_one_of(format[0], set)) return '\0';
    return std::exchange(format, format.substr(1))[0];
  };
  const auto next_argument = [&]() -> const PrintExpression* {
    return arguments.empty() ? nullptr : std::exchange(arguments, arguments.subspan(1))[0];
  };
  const auto count = [&](const PrintExpression*& argument) {
    int value = 0;
    if (take("*")) argument = next_argument();
    while (const char digit = take("0123456789"))
      value = std::min(value * 10 + (digit - '0'), int{UINT16_MAX});
    return value;
  };

  while (const char flag = take("-0#+ ")) {
    piece.left |= flag == '-';
    piece.zeros |= flag == '0';
    piece.alternate |= flag == '#';
    if (flag == '+' || flag == ' ') piece.sign = flag;
  }
  piece.width = count(piece.width_argument);
  if (take(".")) piece.precision = count(piece.precision_argument);
  while (const char length = take("hlLzZtj"))
    piece.size = length != 'h' ? 8 : piece.size == 4 ? 2 : 1;
  piece.conversion = take("diuoxXcsp");
  if (piece.conversion == 'p')
    while (const char letter =
               take("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"))
      piece.letters += letter;
  piece.argument = next_argument();
  return piece.conversion && piece.argument;
}

void PayloadPrinter::append_number(std::string& out, const Piece& piece, uint64_t value, int width,
                                   int precision) {
  const bool is_signed = piece.conversion == 'd' || piece.conversion == 'i';
  const int base = piece.conversion == 'o' ? 8 : is_signed || piece.conversion == 'u' ? 10 : 16;
  const size_t start = out.size();
  value = as_type(value, {piece.size, is_signed});
  if (is_signed && static_cast<int64_t>(value) < 0) {
    out += '-';
    value = -value;
  } else if (is_signed && piece.sign) {
    out += piece.sign;
  } else if (piece.alternate && value && base != 10) {
    out += base == 8 ? "0" : "0x";
  }
  char digits[24];
  const auto size =
      static_cast<int>(std::to_chars(digits, std::end(digits), value, base).ptr - digits);
  if (piece.zeros && !piece.left && precision < 0)
    precision = width - static_cast<int>(out.size() - start);
  if (precision > size) out.append(std::min(precision - size, most_width), '0');
  out.append(digits, size);
  if (piece.conversion != 'X') return;
  for (size_t at = start; at < out.size(); at++)
    if (out[at] >= 'a') out[at] -= 'a' - 'A';
}

void PayloadPrinter::append_pointer(std::string& out, const Piece& piece, Bytes payload, int width,
                                    const Tracepoint::AddressNamer& namer) {
  const bool is_function = !piece.letters.empty() && is_one_of(piece.letters[0], "SsFfB");
  if (const auto memory = piece.letters.empty() ? std::nullopt : piece.argument->memory(payload))
    if (append_pointed_to(out, piece.letters, memory->bytes(), width)) return;
  const uint64_t address = piece.argument->number(payload);
  if (const std::string name = is_function && namer ? namer(address) : ""; !name.empty()) {
    const bool with_offset = is_one_of(piece.letters[0], "SFB");
    out.append(name, 0, with_offset ? name.size() : name.rfind("+0x"));
  } else if (address || is_function) {
    char digits[16];
    out.append("0x").append(digits, std::to_chars(digits, std::end(digits), address, 16).ptr);
  } else {
    out += "(nil)";
  }
}

void PayloadPrinter::convert(std::string& out, const Piece& piece, Bytes payload,
                             const Tracepoint::AddressNamer& namer) const {
  const auto count = [&](const PrintExpression* argument, int written) {
    if (!argument) return written;
    return std::clamp<int>(static_cast<int>(argument->number(payload)), -UINT16_MAX, UINT16_MAX);
  };
  const int width = count(piece.width_argument, piece.width);
  const int precision = count(piece.precision_argument, piece.precision);
  const size_t start = out.size();
  if (piece.conversion == 's') {
    piece.argument->append_string(out, payload, tracepoint_.strings.get());
    if (precision >= 0) out.resize(std::min(out.size(), start + precision));
    make_printable_from(out, start);
  } else if (piece.conversion == 'c') {
    if (const auto letter = static_cast<char>(piece.argument->number(payload))) out += letter;
    make_printable_from(out, start);
  } else if (piece.conversion == 'p') {
    append_pointer(out, piece, payload, std::max(width, 0), namer);
    make_printable_from(out, start);
    if (piece.letters.starts_with('h') || piece.letters.starts_with('b')) return;
  } else {
    append_number(out, piece, piece.argument->number(payload), width, precision);
  }
  const size_t least = start + std::min(std::abs(width), most_width);
  if (out.size() < least)
    out.insert(piece.left || width < 0 ? out.size() : start, least - out.size(), ' ');
}

void PayloadPrinter::append(std::string& out, Bytes payload,
                            const Tracepoint::AddressNamer& namer) const {
  const size_t start = out.size();
  const auto is_full = [&] {
    if (out.size() - start < most_payload_text) return false;
    out += "...";
    return true;
  };
  for (const Piece& piece : pieces_) {
    if (is_full()) return;
    out += piece.before;
    if (piece.conversion) convert(out, piece, payload, namer);
  }
  if (call_) return;
  for (const PayloadField& field : tracepoint_.fields) {
    const auto value = is_common(field) ? std::nullopt : field.read(payload);
    if (!value) continue;
    if (is_full()) return;
    str_append(out, "{}{}=", out.size() > start ? " " : "", printable(field.name));
    append_value_text(out, field, *value);
  }
}

void PayloadPrinter::append_field(std::string& out, const PayloadField& field, Bytes payload,
                                  const Tracepoint::AddressNamer& namer) const {
  const auto value = field.read(payload);
  if (!value) return;
  const std::string label = field.name + "=";
  for (auto piece = pieces_.begin();
       piece != pieces_.end() && field.kind == PayloadValue::Kind::integer; ++piece) {
    const std::string_view word =
        std::string_view{piece->before}.substr(piece->before.rfind(' ') + 1);
    if (!word.starts_with(label) || !piece->conversion) continue;
    out += word.substr(label.size());
    do convert(out, *piece++, payload, namer);
    while (piece != pieces_.end() && piece->before.empty() && out.size() < most_payload_text);
    return;
  }
  append_value_text(out, field, *value);
}

std::string Tracepoint::to_string(std::span<const std::byte> payload,
                                  const AddressNamer& namer) const {
  std::string text;
  PayloadPrinter::of(*this).append(text, payload, namer);
  return text;
}

}  // namespace libprof::inline v1
