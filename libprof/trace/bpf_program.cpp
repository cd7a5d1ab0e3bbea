#include "libprof/trace/bpf_program.hpp"

#include "libprof/base/fail.hpp"
#include "libprof/config.hpp"

#if LIBPROF_HAVE_BPF

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <cstring>

#include "libprof/base/text.hpp"

namespace libprof::inline v0 {
namespace {

alignas(8) constexpr char tracer_object[] =
#include <mutex>

#include "libprof/trace/tracer_object.inc"
    ;

/// libbpf prints to standard error unless it is told, for the whole process, not to.
class LibbpfSilence {
 public:
  LibbpfSilence() : previous_(libbpf_set_print(nullptr)) {}
  LibbpfSilence(const LibbpfSilence&) = delete;
  LibbpfSilence& operator=(const LibbpfSilence&) = delete;
  ~LibbpfSilence() {
    if (previous_) libbpf_set_print(previous_);
  }

 private:
  libbpf_print_fn_t previous_;
};

/// The verifier's last line has only its statistics.
std::string verifier_complaint(std::string_view log) {
  const std::vector<std::string_view> lines = split(log, '\n');
  return lines.size() < 2 ? "" : str_format(" ({})", printable(lines[lines.size() - 2]));
}

[[noreturn]] void refuse_bpf(int error, std::string_view log) {
  if (error == EPERM)
    fail(std::errc::operation_not_permitted,
         "this user may not load BPF programs; run as root, or with CAP_BPF and CAP_PERFMON");
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
    fail(std::errc::not_supported,
         "BPF needs the kernel's BTF; use a kernel built with CONFIG_DEBUG_INFO_BTF");
  if (error == ENOMEM)
    fail(std::errc::not_enough_memory, "the kernel has no memory for BPF's ring; make it smaller");
  fail(std::errc::not_supported,
       "the kernel refused the BPF program: {}{}; it needs Linux 5.13 or later, not in lockdown",
       std::generic_category().message(error), verifier_complaint(log));
}

}  // namespace

TracerProgram::TracerProgram(const TraceSettings& settings, std::initializer_list<MapSize> sizes) {
  // libbpf keeps its print function, and what it has learnt of the kernel, in unguarded globals.
  static std::mutex one_at_a_time;
  const std::lock_guard lock{one_at_a_time};
  const LibbpfSilence silence;
  // Only a failure writes to it.
  constexpr size_t log_size = size_t{16} << 20;
  const std::unique_ptr<char[]> log{new char[log_size]};
  log[0] = '\0';
  bpf_object_open_opts options;
  std::memset(&options, 0, sizeof options);
  options.sz = sizeof options;
  options.object_name = "libprof";
  options.kernel_log_buf = log.get();
  options.kernel_log_size = log_size;
  object_ = {bpf_object__open_mem(tracer_object, sizeof tracer_object - 1, &options),
             bpf_object__close};
  if (!object_) refuse_bpf(errno, {});

  bpf_object* object = object_.get();
  int status = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
                                          &settings, sizeof settings);
  for (const MapSize& size : sizes)
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, size.name), size.entries);
  if (status == 0) status = bpf_object__load(object);
  if (status != 0) refuse_bpf(-status, log.get());
}

void TracerProgram::attach() {
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    // The kernel knows a typed program's tracepoint already, and refuses to be told again.
    const bool is_typed = bpf_program__type(program) == BPF_PROG_TYPE_TRACING;
    const char* name = std::strchr(bpf_program__section_name(program), '/') + 1;
    const int link = bpf_raw_tracepoint_open(is_typed ? nullptr : name, bpf_program__fd(program));
    if (link < 0) refuse_bpf(errno, {});
    links_.emplace_back(link);
  }
}

int TracerProgram::map(const char* name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name);
}

bool TracerProgram::store(int map, const void* key, const void* value) {
  return bpf_map_update_elem(map, key, value, BPF_ANY) == 0;
}

bool TracerProgram::fetch(int map, const void* key, void* value) {
  return bpf_map_lookup_elem(map, key, value) == 0;
}

bool TracerProgram::next_key(int map, const void* key, void* next) {
  return bpf_map_get_next_key(map, key, next) == 0;
}

uint64_t TracerProgram::skipped_runs() const {
  uint64_t skipped = 0;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    bpf_prog_info info{};
    uint32_t size = sizeof info;
    if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
      skipped += info.recursion_misses;
  }
  return skipped;
}

}  // namespace libprof::inline v0

#else

namespace libprof::inline v0 {

TracerProgram::TracerProgram(const TraceSettings&, std::initializer_list<MapSize>) {
  fail(std::errc::not_supported,
       "this libprof was built without BPF; install clang and libbpf-dev, and build it again");
}

// No object exists for these to be called on.
void TracerProgram::attach() {}
int TracerProgram::map(const char*) const { return -1; }
bool TracerProgram::store(int, const void*, const void*) { return false; }
bool TracerProgram::fetch(int, const void*, void*) { return false; }
bool TracerProgram::next_key(int, const void*, void*) { return false; }
uint64_t TracerProgram::skipped_runs() const { return 0; }

}  // namespace libprof::inline v0

#endif
