#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/state.hpp"
#include "libprof/opening/diagnosis.hpp"
#include "libprof/probe/lines.hpp"
#include "libprof/tracepoint/tracefs.hpp"

namespace libprof::inline v1 {
namespace {

// A temporary probe's group is this and a random number. Its owner locks the byte at that offset of
// the file of definitions. The lock ends with the owner, and unlike a pid it means the same in
// every namespace and is never reused.
constexpr std::string_view temporary_prefix = "libprof_tmp_";

struct flock lock_of(uint64_t token, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(token), .l_len = 1};
}

std::string definition_line(const Probe& probe, std::string_view place) {
  return str_format("{}:{}/{} {}", probe.at_return ? 'r' : 'p', probe.group, probe.name, place);
}

/// "p:group/name PLACE name=FETCH:type…"
void read_definition(std::string_view line, bool is_kernel, std::vector<Probe>& probes) {
  const std::string_view head = take_word(line);
  const size_t colon = head.find(':');
  const size_t slash = head.find('/');
  if (colon >= slash || slash == head.npos) return;
  Probe probe{.group = std::string{head.substr(colon + 1, slash - colon - 1)},
              .name = std::string{head.substr(slash + 1)},
              .at_return = head[0] == 'r',
              .places = {{.definition = std::string{line}}}};
  const std::string_view place = take_word(line);
  probe.point = place;
  if (!is_kernel) probe.binary = place.substr(0, place.rfind(':'));
  while (!line.empty()) {
    const std::string_view argument = take_word(line);
    probe.arguments.emplace_back(argument.substr(0, argument.find('=')));
  }
  if (!probes.empty() && probes.back().group == probe.group && probes.back().name == probe.name)
    probes.back().places.push_back(probe.places[0]);
  else
    probes.push_back(std::move(probe));
}

/// Says where the places of probes are, as far as their files still can.
class PlaceDescriber {
 public:
  void describe(Probe& probe) {
    for (Probe::Place& place : probe.places) {
      std::string_view rest = place.definition;
      place.description = describe(probe, take_word(rest));
    }
    probe.point = probe.places[0].description;
  }

 private:
  std::string describe(const Probe& probe, std::string_view place) {
    const std::string_view position = place.substr(place.find_last_of(":+") + 1);
    const auto number = parse_integer<uint64_t>(position.substr(0, position.find('(')));
    const bool is_kernel = probe.binary.empty();
    ProbedProgram* program =
        number && (!is_kernel || place.starts_with("_text+")) ? open(probe.binary) : nullptr;
    std::optional<uint64_t> address;
    if (program && !is_kernel) address = program->elf()->address_of(*number);
    if (program && is_kernel && program->address_of("_text") > 0U)
      address = *program->address_of("_text") + *number;
    if (address) return describe_address(*program, *address, probe.at_return);
    return str_format("{}{}", is_kernel ? place : position, probe.at_return ? "%return" : "");
  }

  ProbedProgram* open(const std::string& path) {
    const auto [found, is_new] = programs_.try_emplace(path);
    try {
      if (is_new && path.empty()) found->second.emplace(ProbedProgram::Kernel{}, ProbeOptions{});
      if (is_new && !path.empty()) found->second.emplace(path, ProbeOptions{});
    } catch (const Error&) {
      return nullptr;
    }
    return found->second ? &*found->second : nullptr;
  }

  std::map<std::string, std::optional<ProbedProgram>> programs_;
};

}  // namespace

std::vector<std::string> Probe::definitions() const {
  std::vector<std::string> lines;
  for (const Place& place : places) lines.push_back(definition_line(*this, place.definition));
  return lines;
}

struct ProbeRegistry::State {
  /// Removes its probe, unless this is a forked child.
  struct Lease {
    Lease(std::shared_ptr<const State> owner, Probe leased, Descriptor held)
        : table(std::move(owner)), probe(std::move(leased)), lock(std::move(held)) {
      lock.hold();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (getpid() == pid) table->try_remove(probe);
    }

    std::shared_ptr<const State> table;
    Probe probe;
    Descriptor lock;
    pid_t pid = getpid();
  };

  explicit State(const std::string& root) try : tracefs(root) {
  } catch (const Error& error) {
    if (error.code() != std::errc::permission_denied) throw;
    refuse_user();
  }

  [[noreturn]] static void refuse_user() {
    fail(std::errc::permission_denied, "{}", probe_permission_problem());
  }

  std::string path(bool is_kernel) const {
    return tracefs.root() + (is_kernel ? "/kprobe_events" : "/uprobe_events");
  }

  /// Never with O_TRUNC, which would remove every probe.
  Descriptor try_open(bool is_kernel) const {
    return Descriptor{::open(path(is_kernel).c_str(), O_RDWR | O_APPEND | O_CLOEXEC)};
  }

  Descriptor open(bool is_kernel) const {
    Descriptor file = try_open(is_kernel);
    if (file) return file;
    const int error = errno;
    if (error == EACCES || error == EROFS) refuse_user();
    if (error == ENOENT)
      fail(std::errc::not_supported, "this kernel has no {}; use one built with {}{}",
           is_kernel ? "kprobes" : "uprobes",
           is_kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS",
           is_kernel ? ", or a tracepoint" : "");
    fail_errno(error, "cannot open {}", printable(path(is_kernel)));
  }

  std::vector<Probe> read(bool is_kernel) const {
    const auto text = read_file(path(is_kernel), size_t{64} << 20);
    if (!text && errno == EACCES) refuse_user();
    std::vector<Probe> probes;
    if (!text) return probes;
    std::vector<std::string_view> lines = split(*text, '\n');
    const auto name_of = [](std::string_view line) { return take_word(line).substr(1); };
    std::stable_sort(lines.begin(), lines.end(),
                     [&](auto a, auto b) { return name_of(a) < name_of(b); });
    for (const std::string_view line : lines) read_definition(line, is_kernel, probes);
    return probes;
  }

  static bool send(const Descriptor& file, const std::string& line) {
    const std::string text = line + "\n";
    return retry_interrupted([&] { return write(file.get(), text.data(), text.size()); }) >= 0;
  }

  bool try_remove(const Probe& probe) const {
    const Descriptor file = try_open(probe.binary.empty());
    return file && send(file, str_format("-:{}/{}", probe.group, probe.name));
  }

  void remove_orphans() const {
    for (const bool is_kernel : {false, true}) {
      const Descriptor file = try_open(is_kernel);
      for (const Probe& probe : file ? read(is_kernel) : std::vector<Probe>{}) {
        if (!probe.group.starts_with(temporary_prefix)) continue;
        const auto token = parse_integer<int64_t>(probe.group.substr(temporary_prefix.size()), 16);
        struct flock lock = lock_of(token.value_or(0), F_WRLCK);
        if (token && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK)
          try_remove(probe);
      }
    }
  }

  /// The last entry of the kernel's log, if it is about this line: "… error: REASON", the command,
  /// and a caret.
  std::string reason_for(const std::string& line, int error) const {
    const std::string log = try_read_file(tracefs.root() + "/error_log", 1 << 20).value_or("");
    const auto lines = split(log, '\n');
    for (size_t index = lines.size(); index-- > 1;)
      if (const size_t at = lines[index - 1].find("error: ");
          lines[index].ends_with(line) && at != std::string_view::npos)
        return printable(lines[index - 1].substr(at + 7));
    if (error == EILSEQ) return "no instruction starts there";
    if (error == EINVAL) return "that code may not be probed";
    return std::generic_category().message(error);
  }

  void add(const Probe& probe) const {
    const auto is_blank = [](unsigned char c) { return c <= ' ' || c == '#'; };
    if (!is_probe_name(probe.group) || !is_probe_name(probe.name) || probe.places.empty())
      fail(std::errc::invalid_argument,
           "the probe '{}' needs a place, and names of up to 63 letters, digits and '_'",
           printable(probe.event_name()));
    const Descriptor file = open(probe.binary.empty());
    // The kernel would accept an existing name, and add these places to that event.
    if (access(tracefs.path({probe.group, probe.name}, "id").c_str(), F_OK) == 0)
      fail(std::errc::file_exists, "the event {} exists already; remove it, or choose another name",
           probe.event_name());
    // The kernel splits a definition at blanks, and has no quoting.
    const Descriptor binary = std::any_of(probe.binary.begin(), probe.binary.end(), is_blank)
                                  ? open_regular_file(probe.binary)
                                  : Descriptor{};
    for (const Probe::Place& place : probe.places) {
      std::string text = place.definition;
      if (binary && text.starts_with(probe.binary))
        text.replace(0, probe.binary.size(), str_format("/proc/thread-self/fd/{}", binary.get()));
      std::string line = definition_line(probe, text);
      // By default a kretprobe tracks only about two calls per CPU at once (maxactive), which a few
      // sleeping threads use up.
      if (probe.at_return && probe.binary.empty()) line.insert(1, "1024");
      const bool is_one_line = line.find('\n') == std::string::npos;
      if (is_one_line && send(file, line)) continue;
      const int error = is_one_line ? errno : EINVAL;
      if (&place != probe.places.data()) try_remove(probe);
      fail(std::errc{error}, "the kernel refuses the probe on {}: {}; check its definition:\n  {}",
           printable(probe.point), reason_for(line, error), printable(line));
    }
  }

  Tracefs tracefs;
};

ProbeRegistry::ProbeRegistry(const std::string& tracefs)
    : state_(std::make_shared<State>(tracefs)) {
  state_->remove_orphans();
}

std::vector<Probe> ProbeRegistry::list(std::string_view pattern) const {
  pattern = trim(pattern);
  const size_t colon = pattern.find_first_of(":/");
  const std::string_view group = colon == pattern.npos ? "*" : pattern.substr(0, colon);
  std::vector<Probe> probes;
  PlaceDescriber describer;
  for (const bool is_kernel : {true, false})
    for (Probe& probe : state_->read(is_kernel))
      if (name_matches(group, probe.group) && name_matches(pattern.substr(colon + 1), probe.name))
        describer.describe(probes.emplace_back(std::move(probe)));
  std::sort(probes.begin(), probes.end(), [](const Probe& a, const Probe& b) {
    return std::tie(a.group, a.name) < std::tie(b.group, b.name);
  });
  return probes;
}

void ProbeRegistry::add(const Probe& probe) const {
  if (probe.group.starts_with(temporary_prefix))
    fail(std::errc::invalid_argument, "groups named {}* are for temporary probes; choose another",
         temporary_prefix);
  state_->add(probe);
}

void ProbeRegistry::remove(const Probe& probe) const {
  if (!is_probe_name(probe.name) || !is_probe_name(probe.group))
    fail(std::errc::invalid_argument, "'{}' is not a probe's name", printable(probe.event_name()));
  state_->open(probe.binary.empty());
  if (state_->try_remove(probe)) return;
  if (errno == EBUSY)
    fail(std::errc::device_or_resource_busy,
         "the probe {} is in use; end what counts or records it, and remove it then",
         probe.event_name());
  fail_errno(errno, "cannot remove the probe {}", probe.event_name());
}

Event ProbeRegistry::add_temporary(Probe probe) const {
  Descriptor file = state_->open(probe.binary.empty());
  uint64_t token = 0;
  if (getrandom(&token, 6, 0) != 6) fail_errno(errno, "cannot name a temporary probe");
  struct flock lock = lock_of(token, F_RDLCK);
  if (fcntl(file.get(), F_OFD_SETLK, &lock) != 0) fail_errno(errno, "cannot own a temporary probe");
  probe.group = str_format("{}{:012x}", temporary_prefix, token);
  state_->add(probe);
  auto lease = std::make_shared<State::Lease>(state_, probe, std::move(file));

  Event::State event =
      state_of(parse_events(probe.event_name(), {.tracefs = state_->tracefs.root()})[0]);
  event.kept_alive = std::move(lease);
  return make_event(std::move(event));
}

}  // namespace libprof::inline v1
