#include "libprof/tracepoint/tracing_data.hpp"

#include <libprof/error.hpp>

#include "libprof/base/descriptor.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

// These two describe ftrace's own rings, which a recording has none of. Readers demand them, and
// take the size of a long from the first.
constexpr std::string_view ring_page_format =
    "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
    "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
    "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
    "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";
constexpr std::string_view ring_entry_format = "# compressed entry header\n";

/// Its second line is "ID: NUMBER".
std::optional<uint64_t> id_in_format(std::string_view format) {
  const auto lines = split(format.substr(0, 512), '\n');
  if (lines.size() < 2 || !lines[1].starts_with("ID: ")) return std::nullopt;
  return parse_integer<uint64_t>(lines[1].substr(4));
}

}  // namespace

std::vector<std::byte> encode_tracing_data(std::span<const Tracepoint> tracepoints) {
  std::map<std::string_view, std::map<uint64_t, std::string_view>> systems;
  std::string_view strings;
  for (const Tracepoint& tracepoint : tracepoints) {
    systems[tracepoint.system()][tracepoint.id()] = tracepoint.format();
    if (const auto& own = state_of(tracepoint).strings) strings = own->text();
  }

  std::string out{tracing_data_magic};
  const auto number = [&](auto value) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const auto name = [&](std::string_view text) { out.append(text).push_back('\0'); };
  const auto file = [&](std::string_view text) {
    number(uint64_t{text.size()});
    out += text;
  };
  name("0.6");
  number(uint8_t{0});  // little-endian
  number(uint8_t{sizeof(long)});
  number(static_cast<uint32_t>(page_size()));
  name("header_page");
  file(ring_page_format);
  name("header_event");
  file(ring_entry_format);
  number(uint32_t{0});  // ftrace's own formats, which do as well among the systems
  number(static_cast<uint32_t>(systems.size()));
  for (const auto& [system, formats] : systems) {
    name(system);
    number(static_cast<uint32_t>(formats.size()));
    for (const auto& [id, format] : formats) file(format);
  }
  number(uint32_t{0});  // kallsyms
  number(static_cast<uint32_t>(strings.size()));
  out += strings;
  file("");  // the names of tasks
  const Bytes bytes = bytes_of(out);
  return {bytes.begin(), bytes.end()};
}

std::map<uint64_t, Tracepoint> decode_tracing_data(Bytes data, const std::set<uint64_t>& wanted) {
  Cursor in{data};
  in.c_string();  // the magic and the version
  in.skip(6);     // the byte order, and the sizes of a long and of a page
  for (int header = 0; header < 2; header++) {
    in.c_string();
    in.skip(in.u64());
  }
  std::map<uint64_t, std::pair<std::string_view, std::string_view>> texts;
  const auto read_system = [&](std::string_view system) {
    for (uint32_t left = in.u32(); left > 0 && in.ok(); left--) {
      const std::string_view format = text_of(in.take(in.u64()));
      if (const auto id = id_in_format(format); id && wanted.contains(*id))
        texts[*id] = {system, format};
    }
  };
  read_system("ftrace");
  for (uint32_t left = in.u32(); left > 0 && in.ok(); left--)
    read_system(in.c_string().substr(0, 256));
  in.skip(in.u32());
  const auto strings = std::make_shared<KernelStrings>(std::string{text_of(in.take(in.u32()))});

  std::map<uint64_t, Tracepoint> tracepoints;
  for (const auto& [id, text] : texts) {
    try {
      tracepoints.emplace(id, parse_tracepoint(text.first, text.second, strings));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): who needs it says that it is missing
    }
  }
  return tracepoints;
}

}  // namespace libprof::inline v1
