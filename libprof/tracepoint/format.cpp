#include "libprof/tracepoint/format.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

bool is_word_size(uint64_t size) { return size == 1 || size == 2 || size == 4 || size == 8; }

bool remove_start(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text = trim(text.substr(start.size()));
  return true;
}

/// "char name[16]", "__data_loc u64[] name" or "void * name".
void read_declaration(PayloadField& field, std::string_view declaration) {
  using Kind = PayloadValue::Kind;
  if (remove_start(declaration, "__data_loc ")) field.storage = PayloadField::Storage::dynamic;
  if (remove_start(declaration, "__rel_loc ")) field.storage = PayloadField::Storage::relative;
  const std::string_view bounds = declaration.substr(
      declaration.ends_with(']') ? std::min(declaration.find('['), declaration.size())
                                 : declaration.size());
  declaration = trim(declaration.substr(0, declaration.size() - bounds.size()));
  const size_t name_start = declaration.find_last_of(" *]") + 1;
  const std::string_view type = trim(declaration.substr(0, name_start));
  field.name = declaration.substr(name_start);
  field.type = str_format("{}{}", type, bounds);

  const bool is_fixed = field.storage == PayloadField::Storage::fixed;
  if (is_fixed && field.type.find('[') == std::string::npos && is_word_size(field.size)) {
    field.element_size = static_cast<uint8_t>(field.size);
    return;
  }
  const std::string_view element = trim(type.substr(0, type.find('[')));
  field.kind = element == "char" || element == "const char" ? Kind::string : Kind::array;
  const auto count =
      bounds.size() > 2 ? parse_integer<uint32_t>(bounds.substr(1, bounds.size() - 2)) : 0;
  if (is_fixed && count.value_or(0) && is_word_size(field.size / *count))
    field.element_size = static_cast<uint8_t>(field.size / *count);
  else if (const auto known = integer_type(element))
    field.element_size = known->size;
  if (field.element_size != 1) field.kind = Kind::array;
}

/// "field:int pid; offset:4; size:4; signed:1;"
std::optional<PayloadField> read_field_line(std::string_view line) {
  const std::vector<std::string_view> parts = split(line, ';');
  const auto number = [&](size_t index, std::string_view key) -> std::optional<uint32_t> {
    std::string_view part = index < parts.size() ? parts[index] : "";
    return remove_start(part, key) ? parse_integer<uint32_t>(part) : std::nullopt;
  };
  const auto offset = number(1, "offset:");
  const auto size = number(2, "size:");
  if (!offset || !size) return std::nullopt;
  PayloadField field{.offset = *offset, .size = *size, .is_signed = number(3, "signed:") == 1U};
  read_declaration(field, trim(parts[0].substr(parts[0].find(':') + 1)));
  return field;
}

/// Returns whether `marker` is a sign marker, of the last field so far.
bool apply_sign_marker(Tracepoint::State& state, const std::string& marker) {
  std::string_view rest = marker;
  if (!remove_start(rest, sign_marker) || state.fields.empty()) return false;
  const auto bits = parse_integer<uint8_t>(rest.substr(0, rest.find('_')));
  if (!bits || *bits == 0 || *bits > 64) return false;
  PayloadField& field = state.fields.back();
  field.is_signed = true;
  field.bit_width = *bits;
  if (field.type.starts_with('u')) field.type[0] = 's';
  const auto replace = [&](const std::string& old, const std::string& with) {
    if (const size_t at = state.print_format.find(old); at != std::string::npos)
      state.print_format.replace(at, old.size(), with);
  };
  for (const char* conversion : {"%u", "%Lu", "%llu"})
    replace(str_format(" {}={} {}=%u", field.name, conversion, marker),
            str_format(" {}=%lld", field.name));
  replace(", REC->" + marker, "");
  return true;
}

}  // namespace

std::optional<IntegerType> integer_type(std::string_view name) {
  if (name.ends_with('*')) return IntegerType{};
  std::optional<IntegerType> type;
  bool is_unsigned = false;
  for (std::string_view word : split(name, ' ')) {
    remove_start(word, "__");
    is_unsigned |= word == "unsigned" || word == "size_t" || word == "bool";
    const size_t digits = std::min(word.find_first_of("0123456789"), word.size());
    const std::string_view stem = word.substr(0, digits);
    const auto bits = parse_integer<unsigned>(word.substr(digits, word.find('_') - digits));
    if (bits && *bits % 8 == 0 && is_word_size(*bits / 8))
      return IntegerType{static_cast<uint8_t>(*bits / 8), stem == "s" || stem == "int"};
    if (word == "char" || word == "bool") type = {1};
    if (word == "short") type = {2};
    if (word == "long" || word == "size_t" || word == "ssize_t" || word == "loff_t") type = {8};
    if (!type && (word == "int" || word == "unsigned" || word == "pid_t")) type = {4};
  }
  if (type) type->is_signed = !is_unsigned;
  return type;
}

std::optional<std::string_view> KernelStrings::at(uint64_t address) const {
  const auto& index = index_.get([this] {
    std::vector<std::pair<uint64_t, std::string_view>> entries;
    for (std::string_view line : split(text_, '\n')) {
      const auto start = parse_integer<uint64_t>(take_word(line));
      if (start && remove_start(line, ":") && line.size() >= 2)
        entries.emplace_back(*start, line.substr(1, line.size() - 2));
    }
    std::sort(entries.begin(), entries.end());
    return entries;
  });
  const auto found =
      std::lower_bound(index.begin(), index.end(), std::pair{address, std::string_view{}});
  if (found == index.end() || found->first != address) return std::nullopt;
  return found->second;
}

Tracepoint parse_tracepoint(std::string_view system, std::string_view format,
                            std::shared_ptr<const KernelStrings> strings) {
  if (format.size() > most_format_size)
    fail(std::errc::value_too_large, "a tracepoint's format has {} bytes, and the limit is {}",
         format.size(), most_format_size);
  auto state = std::make_shared<Tracepoint::State>();
  state->system = system;
  state->format = format;
  state->strings = std::move(strings);
  constexpr std::string_view print_key = "\nprint fmt:";
  const size_t print_start = std::min(format.find(print_key), format.size());
  state->print_format = trim(std::string_view{state->format}.substr(
      std::min(print_start + print_key.size(), format.size())));

  std::optional<uint64_t> id;
  for (std::string_view line : split(format.substr(0, print_start), '\n')) {
    if (remove_start(line, "name:")) {
      state->name = line;
    } else if (remove_start(line, "ID:")) {
      id = parse_integer<uint64_t>(line);
    } else if (line.starts_with("field")) {
      auto field = read_field_line(line);
      if (!field)
        fail(std::errc::bad_message, "the format of {}:{} has the malformed line '{}'",
             printable(system), printable(state->name), printable(line.substr(0, 200)));
      if (!apply_sign_marker(*state, field->name)) state->fields.push_back(std::move(*field));
    }
  }
  if (!id || state->name.empty())
    fail(std::errc::bad_message,
         "a tracepoint's format must have the lines 'name:' and 'ID:'; copy all of its file");
  state->id = *id;
  return StateAccess::make<Tracepoint>(std::move(state));
}

Tracepoint Tracepoint::parse(std::string_view system, std::string_view format) {
  return parse_tracepoint(system, format, nullptr);
}

const std::string& Tracepoint::system() const noexcept { return state_->system; }
const std::string& Tracepoint::name() const noexcept { return state_->name; }
uint64_t Tracepoint::id() const noexcept { return state_->id; }
const std::string& Tracepoint::format() const noexcept { return state_->format; }
std::span<const PayloadField> Tracepoint::fields() const noexcept { return state_->fields; }

const PayloadField* Tracepoint::find_field(std::string_view name) const noexcept {
  for (const PayloadField& field : state_->fields)
    if (field.name == name) return &field;
  return nullptr;
}

bool holds_address(const PayloadField& field) {
  return field.type.ends_with('*') || field.name.starts_with("__probe_");
}

std::string field_names(const Tracepoint& tracepoint) {
  std::vector<std::string> names;
  for (const PayloadField& field : tracepoint.fields())
    if (!is_common(field)) names.push_back(printable(field.name));
  return join(names, ", ");
}

}  // namespace libprof::inline v1
