#include "libprof/tracepoint/pointer_text.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <vector>

#include <libprof/cpu_list.hpp>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

bool has_letter(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

bool append_ip_address(std::string& out, bool is_v4, Bytes bytes, bool compressed) {
  if (bytes.size() < (is_v4 ? 4U : 16U)) return false;
  if (char text[INET6_ADDRSTRLEN]; is_v4 || compressed) {
    out += inet_ntop(is_v4 ? AF_INET : AF_INET6, bytes.data(), text, sizeof text);
    return true;
  }
  for (size_t at = 0; at < 16; at += 2) {
    if (at) out += ':';
    append_hex_bytes(out, bytes.subspan(at, 2), "");
  }
  return true;
}

bool append_socket_address(std::string& out, std::string_view letters, Bytes bytes) {
  Cursor in{bytes};
  const uint16_t family = in.u16();
  const uint16_t port = ntohs(in.u16());
  const bool is_v4 = family == AF_INET;
  if (!is_v4) in.skip(4);
  std::string address;
  if (!is_v4 && family != AF_INET6) return true;
  if (!append_ip_address(address, is_v4, in.rest(), has_letter(letters, 'c'))) return false;
  if (!has_letter(letters, 'p'))
    out += address;
  else
    str_append(out, "{}{}{}:{}", is_v4 ? "" : "[", address, is_v4 ? "" : "]", port);
  return true;
}

void append_uuid(std::string& out, std::string_view letters, Bytes bytes) {
  constexpr std::array<uint8_t, 8> little_endian = {3, 2, 1, 0, 5, 4, 7, 6};
  const bool swapped = has_letter(letters, 'l') || has_letter(letters, 'L');
  for (size_t at = 0; at < 16; at++) {
    if (at == 4 || at == 6 || at == 8 || at == 10) out += '-';
    const auto byte = static_cast<unsigned>(bytes[swapped && at < 8 ? little_endian[at] : at]);
    if (has_letter(letters, 'B') || has_letter(letters, 'L'))
      str_append(out, "{:02X}", byte);
    else
      str_append(out, "{:02x}", byte);
  }
}

}  // namespace

void append_hex_bytes(std::string& out, Bytes bytes, std::string_view separator) {
  for (size_t at = 0; at < bytes.size(); at++)
    str_append(out, "{}{:02x}", at ? separator : "", static_cast<unsigned>(bytes[at]));
}

void append_bitmap(std::string& out, Bytes bytes, uint64_t bits, bool as_list) {
  // As many as a kernel can have CPUs.
  bits = std::min<uint64_t>({bits, bytes.size() * 8, 8192});
  if (as_list) {
    std::vector<int> set;
    for (uint64_t bit = 0; bit < bits; bit++)
      if (static_cast<unsigned>(bytes[bit / 8]) >> bit % 8 & 1)
        set.push_back(static_cast<int>(bit));
    out += CpuList{set}.to_string();
    return;
  }
  for (size_t at = (bits + 7) / 8; at-- > 0;)
    str_append(out, "{:02x}{}", static_cast<unsigned>(bytes[at]), at && at % 4 == 0 ? "," : "");
}

bool append_pointed_to(std::string& out, std::string_view letters, Bytes bytes, size_t width) {
  if (letters.empty()) return false;
  const char kind = letters[0];
  letters.remove_prefix(1);
  if ((kind == 'I' || kind == 'i') && letters.starts_with('S'))
    return append_socket_address(out, letters, bytes);
  if (kind == 'I' || kind == 'i')
    return append_ip_address(out, letters.starts_with('4'), bytes, has_letter(letters, 'c'));
  if ((kind == 'M' || kind == 'm') && bytes.size() >= 6)
    append_hex_bytes(out, bytes.first(6), kind == 'm' ? "" : has_letter(letters, 'F') ? "-" : ":");
  else if (kind == 'U' && bytes.size() >= 16)
    append_uuid(out, letters, bytes);
  else if (kind == 'h')
    append_hex_bytes(out, bytes.first(std::min(width, bytes.size())),
                     letters == "C"   ? ":"
                     : letters == "D" ? "-"
                     : letters == "N" ? ""
                                      : " ");
  else if (kind == 'b')
    append_bitmap(out, bytes, width, has_letter(letters, 'l'));
  else
    return false;
  return true;
}

}  // namespace libprof::inline v1
