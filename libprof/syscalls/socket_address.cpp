#include <arpa/inet.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "libprof/base/format.hpp"
#include "libprof/syscalls/argument_text.hpp"
#include "libprof/types/value.hpp"

namespace libprof::inline v1 {
namespace {

void append_host(std::string& out, int family, in_port_t port, const void* host) {
  char text[INET6_ADDRSTRLEN] = "";
  inet_ntop(family, host, text, sizeof text);
  str_append(out, ", port: {}, addr: {}", ntohs(port), std::string_view{text});
}

}  // namespace

void ArgumentPrinter::socket_address(Bytes bytes) {
  Cursor rest{bytes};
  const uint16_t family = rest.u16();
  if (!rest.ok()) return void(out_ += "{}");
  out_ += "{ family: ";
  integer(family, {2}, named_by("family"));
  if (family == AF_INET && bytes.size() >= sizeof(sockaddr_in)) {
    const auto address = Cursor{bytes}.read<sockaddr_in>();
    append_host(out_, family, address.sin_port, &address.sin_addr);
  } else if (family == AF_INET6 && bytes.size() >= sizeof(sockaddr_in6)) {
    const auto address = Cursor{bytes}.read<sockaddr_in6>();
    append_host(out_, family, address.sin6_port, &address.sin6_addr);
    if (address.sin6_scope_id) str_append(out_, ", scope_id: {}", address.sin6_scope_id);
  } else if (family == AF_NETLINK && bytes.size() >= sizeof(sockaddr_nl)) {
    const auto address = Cursor{bytes}.read<sockaddr_nl>();
    str_append(out_, ", pid: {}, groups: ", address.nl_pid);
    append_hex(out_, address.nl_groups);
  } else if (family == AF_UNIX && !rest.empty()) {
    const std::string_view path = text_of(rest.rest());
    const bool is_abstract = path.starts_with('\0');
    out_ += is_abstract ? ", path: @" : ", path: ";
    append_c_string(out_, is_abstract ? path.substr(1) : text_before_nul(rest.rest()));
  } else if (!rest.empty()) {
    append_c_string(out_ += ", data: ", text_of(rest.rest()));
  }
  out_ += " }";
}

}  // namespace libprof::inline v1
