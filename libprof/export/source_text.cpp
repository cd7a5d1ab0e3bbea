#include "libprof/export/source_text.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "libprof/base/files.hpp"
#include "libprof/base/stored_file.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t longest_source_file = size_t{16} << 20;
constexpr size_t longest_source_line = 240;
constexpr uint32_t neighbouring_lines = 3;

constexpr std::string_view source_suffixes[] = {
    "adb", "ads", "asm", "c",   "c++", "cc",   "cpp",   "cppm", "cu",  "cuh", "cxx",
    "d",   "def", "f",   "f03", "f90", "f95",  "go",    "h",    "h++", "hh",  "hpp",
    "hs",  "hxx", "inc", "inl", "ipp", "java", "jl",    "kt",   "l",   "m",   "ml",
    "mm",  "nim", "pas", "pyx", "rs",  "s",    "swift", "tcc",  "tpp", "y",   "zig"};

bool is_source_path(const std::string& path) {
  // The standard headers of C++ have no suffix.
  if (path.starts_with("/usr/") && path.find("/include/") != path.npos) return true;
  const std::string suffix = to_lower(path.substr(path.rfind('.') + 1));
  return std::find(std::begin(source_suffixes), std::end(source_suffixes), suffix) !=
         std::end(source_suffixes);
}

bool is_newer(const std::string& path, const std::string& than) {
  struct stat first{};
  struct stat second{};
  return stat(path.c_str(), &first) == 0 && stat(than.c_str(), &second) == 0 &&
         first.st_mtime > second.st_mtime;
}

}  // namespace

SourceQuote quote_source(const std::string& path, const std::string& binary,
                         std::span<const uint32_t> lines) {
  const std::optional<std::string> real = real_path(path);
  if (!real) return {.problem = "not found"};
  if (!is_source_path(*real)) return {.problem = "not named like source code"};
  const std::optional<std::string> text = read_stored_file(*real, longest_source_file);
  if (!text) return {.problem = errno == EFBIG ? "longer than 16 MiB" : "not readable"};
  if (text->find('\0') != text->npos) return {.problem = "not text"};

  std::set<uint32_t> wanted;
  for (const uint32_t line : lines)
    for (uint32_t near = 0; line && near <= 2 * neighbouring_lines; near++)
      wanted.insert(line + near - neighbouring_lines);
  SourceQuote quote;
  std::string_view rest = *text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  for (uint32_t number = 1; !rest.empty(); number++) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (wanted.contains(number))
      quote.lines[number] = std::string{line.substr(0, longest_source_line)} +
                            (line.size() > longest_source_line ? "…" : "");
  }
  if (is_newer(*real, binary)) quote.problem = "changed since the binary was built";
  return quote;
}

}  // namespace libprof::inline v1
