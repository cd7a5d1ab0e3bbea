#include <linux/perf_event.h>

#include <csignal>

#include "libprof/syscalls/rules.hpp"

namespace libprof::inline v1 {
namespace {

constexpr IntegerStyle in_hex{Notation::hex};

constexpr MemberRule all_member_rules[] = {
    {"perf_event_attr",
     "config config1 config2 config3 config4 bp_addr sample_regs_user sample_regs_intr sig_data",
     in_hex},
    {"perf_event_attr", "sample_type", named_by("enum perf_event_sample_format")},
    {"perf_event_attr", "read_format", named_by("enum perf_event_read_format")},
    {"perf_event_attr", "branch_sample_type", named_by("enum perf_branch_sample_type")},
    {"perf_event_attr", "clockid", named_by("clock")},
    {"clone_args", "flags", named_by("clone3")},
    {"clone_args", "exit_signal", named_by("signal")},
    {"clone_args", "pidfd child_tid parent_tid stack stack_size tls set_tid", in_hex},
    {"open_how", "flags", named_by("open")},
    {"open_how", "mode", {Notation::octal}},
    {"open_how", "resolve", named_by("resolve")},
    {"stat", "st_mode", named_by("file mode")},
    {"stat", "st_dev st_rdev", in_hex},
    {"statx", "stx_mode", named_by("file mode")},
    {"statx", "stx_mask", named_by("statx")},
    {"statx", "stx_attributes stx_attributes_mask", in_hex},
    {"statfs", "f_type f_flags", in_hex},
    {"flock", "l_type", named_by("lock type")},
    {"flock", "l_whence", named_by("whence")},
    {"termios", "c_iflag c_oflag c_cflag c_lflag", in_hex},
    {"pollfd", "events revents", named_by("poll")},
    {"epoll_event", "events", named_by("poll")},
    {"epoll_event", "data", in_hex},
    {"user_msghdr", "msg_flags", named_by("message")},
    {"rlimit", "rlim_cur rlim_max", {Notation::limit}},
    {"rlimit64", "rlim_cur rlim_max", {Notation::limit}},
    {"sched_attr", "sched_policy", named_by("policy")},
    {"sigaction", "sa_handler", named_by("signal handler")},
    {"sigaction", "sa_flags", named_by("signal action")},
    {"sigaction", "sa_mask", {Notation::signal_set}},
    {"siginfo", "si_signo", named_by("signal")},
    {"sigevent", "sigev_signo", named_by("signal")},
    {"rseq", "rseq_cs", in_hex},
    {"futex_waitv", "uaddr", in_hex},
    {"__user_cap_header_struct", "version", in_hex},
    {"__user_cap_data_struct", "effective permitted inheritable", in_hex},
    // The parts of bpf_attr.
    {"", "map_type", named_by("enum bpf_map_type")},
    {"", "prog_type", named_by("enum bpf_prog_type")},
    {"",
     "key value keys values insns license log_buf func_info line_info btf btf_log_buf info name "
     "pathname data_in data_out ctx_in ctx_out map_flags prog_flags kern_version",
     in_hex},
};

constexpr UnionRule all_union_rules[] = {
    {"perf_event_attr", "sample_period", "freq", 0},
    {"perf_event_attr", "sample_freq", "freq", 1},
    {"perf_event_attr", "wakeup_events", "watermark", 0},
    {"perf_event_attr", "wakeup_watermark", "watermark", 1},
    {"perf_event_attr", "bp_addr bp_len", "type", PERF_TYPE_BREAKPOINT},
    {"perf_event_attr", "config1 config2", "type", PERF_TYPE_BREAKPOINT, false},
    {"perf_event_attr", "kprobe_func uprobe_path kprobe_addr probe_offset aux_action"},
    {"siginfo", "_si_pad"},
    {"sigval", "sival_int"},
    {"sigevent", "_sigev_un", "sigev_notify", SIGEV_THREAD_ID},
    {"", "_pad _sigev_thread next_key prog_id map_id btf_id link_id"},
};

}  // namespace

std::span<const MemberRule> member_rules() { return all_member_rules; }
std::span<const UnionRule> union_rules() { return all_union_rules; }

std::string_view signal_details(int signal, int code) {
  if (code == SI_TIMER) return "_timer";
  if (code == SI_USER || code == SI_TKILL || code == SI_KERNEL) return "_kill";
  if (code < 0) return "_rt";
  if (signal == SIGCHLD) return "_sigchld";
  if (signal == SIGIO) return "_sigpoll";
  return signal == SIGSYS ? "_sigsys" : "_sigfault";
}

std::string_view bpf_attributes(std::string_view command) {
  constexpr std::pair<std::string_view, std::string_view> parts[] = {
      {"MAP_CREATE", "map_type"},
      {"PROG_LOAD", "prog_type"},
      {"OBJ_PIN OBJ_GET", "pathname"},
      {"PROG_ATTACH PROG_DETACH", "target_fd"},
      {"PROG_TEST_RUN", "test"},
      {"OBJ_GET_INFO_BY_FD", "info"},
      {"PROG_QUERY", "query"},
      {"RAW_TRACEPOINT_OPEN", "raw_tracepoint"},
      {"BTF_LOAD", "btf"}};
  for (const auto& [commands, part] : parts)
    if (lists(commands, command)) return part;
  if (command.ends_with("_ELEM") || lists("MAP_GET_NEXT_KEY MAP_FREEZE", command)) return "map_fd";
  if (command.ends_with("_BATCH")) return "batch";
  return command.ends_with("_ID") ? "start_id" : "";
}

bool lists(std::string_view list, std::string_view word) {
  for (size_t at = 0; (at = list.find(word, at)) != std::string_view::npos; ++at) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

}  // namespace libprof::inline v1
