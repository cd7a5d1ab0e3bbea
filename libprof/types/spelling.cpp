#include "libprof/types/spelling.hpp"

namespace libprof::inline v1 {
namespace {

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool continues_word(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || is_decimal_digit(c);
}

/// The keywords of one integer type, which may come in any order.
class IntegerWords {
 public:
  bool take(std::string_view word) {
    if (word == "unsigned" || word == "signed")
      sign_ = word;
    else if (word == "char" || word == "short" || word == "__int128")
      base_ = word;
    else if (word == "long")
      base_ = base_ == "long" ? "longlong" : "long";
    else if (word != "int")
      return false;
    any_ = true;
    return true;
  }

  void flush(std::string& out) {
    if (!any_) return;
    if (sign_ == "unsigned" || base_ == "char") out += sign_;
    out += base_;
    *this = {};
  }

 private:
  std::string_view sign_;
  std::string_view base_ = "int";
  bool any_ = false;
};

}  // namespace

std::string comparable_name(std::string_view name) {
  std::string out;
  out.reserve(name.size());
  IntegerWords integer;
  while (!name.empty()) {
    size_t size = 1;
    if (continues_word(name[0]))
      while (size < name.size() && continues_word(name[size])) ++size;
    std::string_view word = name.substr(0, size);
    name.remove_prefix(size);
    if (word[0] == ' ' || word[0] == '\t' || integer.take(word)) continue;
    integer.flush(out);
    if (is_decimal_digit(word[0])) word = word.substr(0, word.find_last_not_of("uUlL") + 1);
    out += word;
  }
  integer.flush(out);
  return out;
}

}  // namespace libprof::inline v1
