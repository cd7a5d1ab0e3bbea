#include "libprof/tracepoint/tracefs.hpp"

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::string_view permission_advice =
    "run as root, or have root run 'mount -t tracefs tracefs /sys/kernel/tracing' and 'mount -o "
    "remount,mode=750,gid=YOUR_GROUP /sys/kernel/tracing'";

bool has_events(const std::string& root) { return access((root + "/events").c_str(), R_OK) == 0; }

// Not by trying /sys/kernel/debug/tracing, since a mere look at that mounts it.
std::string mounted_root() {
  if (std::string usual = "/sys/kernel/tracing"; has_events(usual)) return usual;
  const std::string mounts = read_file("/proc/self/mounts", size_t{64} << 20).value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() > 2 && fields[2] == "tracefs" && has_events(std::string{fields[1]}))
      return std::string{fields[1]};
  }
  return {};
}

Descriptor private_mount() {
  const Descriptor context{static_cast<int>(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC))};
  if (!context || syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0))
    return {};
  return Descriptor{static_cast<int>(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, 0))};
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> entries_matching(const std::string& folder, std::string_view pattern) {
  if (!is_glob(pattern) && !pattern.starts_with('.') && exists(folder + "/" + std::string{pattern}))
    return {std::string{pattern}};
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [&](const std::string& name) { return !name_matches(pattern, name); });
  return names;
}

}  // namespace

Tracefs::Tracefs(std::string root) : root_(std::move(root)) {
  if (!root_.empty()) {
    if (has_events(root_)) return;
    const int error = errno;
    fail_errno(error, "cannot read the tracepoints in {}/events", printable(root_));
  }
  root_ = mounted_root();
  if (!root_.empty()) return;
  mount_ = private_mount();
  if (!mount_ && errno == ENODEV)
    fail(std::errc::not_supported,
         "this kernel has no tracefs, and so no tracepoints; use one built with CONFIG_FTRACE");
  if (!mount_)
    fail(std::errc::permission_denied,
         "tracepoints are named in tracefs, which this user can neither read nor mount; {}",
         permission_advice);
  mount_.hold();
  root_ = str_format("/proc/thread-self/fd/{}", mount_.get());
}

std::vector<TracepointName> Tracefs::list(std::string_view system, std::string_view name) const {
  std::vector<TracepointName> found;
  const std::string events = root_ + "/events";
  for (const std::string& each_system : entries_matching(events, system)) {
    for (std::string& each : entries_matching(events + "/" + each_system, name)) {
      TracepointName tracepoint{each_system, std::move(each)};
      if (exists(path(tracepoint, "id"))) found.push_back(std::move(tracepoint));
    }
  }
  return found;
}

uint64_t Tracefs::id(const TracepointName& tracepoint) const {
  const std::string file = path(tracepoint, "id");
  const auto text = read_value(file);
  const int error = errno;
  if (!text && error == EACCES)
    fail(std::errc::permission_denied, "this user may not read {}; {}", printable(file),
         permission_advice);
  if (!text) fail_errno(error, "cannot read {}", printable(file));
  const auto id = parse_integer<uint64_t>(*text);
  if (!id) fail(std::errc::bad_message, "{} holds no number; copy it again", printable(file));
  return *id;
}

std::optional<Tracepoint> Tracefs::format(const TracepointName& tracepoint) const {
  const auto text = read_file(path(tracepoint, "format"), most_format_size);
  if (!text) return std::nullopt;
  return parse_tracepoint(tracepoint.system, *text, strings_.get([this] {
    return std::make_shared<const KernelStrings>(
        try_read_file(root_ + "/printk_formats", size_t{16} << 20).value_or(""));
  }));
}

std::optional<Tracepoint> Tracefs::format_with_id(uint64_t id) const {
  for (const TracepointName& tracepoint : list())
    if (read_value(path(tracepoint, "id")) == std::to_string(id)) return format(tracepoint);
  return std::nullopt;
}

std::string Tracefs::path(const TracepointName& tracepoint, std::string_view file) const {
  return str_format("{}/events/{}/{}/{}", root_, tracepoint.system, tracepoint.name, file);
}

}  // namespace libprof::inline v1
