#include "libprof/syscalls/vocabulary.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <asm/prctl.h>
#endif

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

using Constants = std::vector<ValueNames::Constant>;
using NameTable = std::unordered_map<std::string_view, ValueNames>;

struct AnyInteger {
  template <class T>
  constexpr AnyInteger(T from) : value(static_cast<uint64_t>(from)) {}
  uint64_t value;
};

std::string without_prefix(std::string_view name, std::string_view prefix) {
  return std::string{name.substr(name.starts_with(prefix) ? prefix.size() : 0)};
}

Constants pair_up(std::string_view prefix, std::string_view names,
                  std::initializer_list<AnyInteger> values) {
  Constants constants;
  const AnyInteger* next = values.begin();
  for (const std::string_view name : split(names, ','))
    constants.push_back({next++->value, without_prefix(name, prefix)});
  return constants;
}

// The system's headers give the values, so that they are right for each architecture.
#define CONSTANTS(prefix, ...) pair_up(prefix, #__VA_ARGS__, {__VA_ARGS__})

Constants operator+(Constants first, const Constants& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

ValueNames one_of(Constants choices) { return {UINT64_MAX, std::move(choices)}; }
ValueNames any_of(Constants flags) { return {.flags = std::move(flags)}; }

void add_file_names(NameTable& table) {
  const Constants status = CONSTANTS("O_", O_CREAT, O_EXCL, O_NOCTTY, O_TRUNC, O_APPEND, O_NONBLOCK,
                                     O_SYNC, O_DSYNC, O_ASYNC, O_DIRECT, O_TMPFILE, O_DIRECTORY,
                                     O_NOFOLLOW, O_NOATIME, O_CLOEXEC, O_PATH);
  // The C library defines O_LARGEFILE as 0 for 64-bit programs, yet the kernel sets its own.
#ifdef __aarch64__
  const Constants large_file{{0400000, "LARGEFILE"}};
#else
  const Constants large_file{{0100000, "LARGEFILE"}};
#endif
  table["open"] = {O_ACCMODE, CONSTANTS("O_", O_RDONLY, O_WRONLY, O_RDWR), status + large_file};
  table["new descriptor"] = any_of(CONSTANTS("O_", O_NONBLOCK, O_DIRECT, O_CLOEXEC));
  table["descriptor"] = any_of(CONSTANTS("FD_", FD_CLOEXEC));
  table["resolve"] =
      any_of(CONSTANTS("RESOLVE_", RESOLVE_NO_XDEV, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS,
                       RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_CACHED));
  const Constants at =
      CONSTANTS("AT_", AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_NO_AUTOMOUNT, AT_EMPTY_PATH,
                AT_STATX_FORCE_SYNC, AT_STATX_DONT_SYNC, AT_RECURSIVE);
  table["at"] = any_of(at);
  table["access at"] = any_of(at + CONSTANTS("AT_", AT_EACCESS));
  table["unlink at"] = any_of(CONSTANTS("AT_", AT_REMOVEDIR));
  table["access"] = any_of({{F_OK, "F"}, {R_OK, "R"}, {W_OK, "W"}, {X_OK, "X"}});
  table["rename"] =
      any_of(CONSTANTS("RENAME_", RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT));
  table["whence"] = one_of(CONSTANTS("SEEK_", SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE));
  table["file mode"] = {
      .choice_mask = S_IFMT,
      .choices = CONSTANTS("S_IF", S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK),
      .rest_in_octal = true};
  table["statx"] =
      any_of(CONSTANTS("STATX_", STATX_BASIC_STATS, STATX_TYPE, STATX_MODE, STATX_NLINK, STATX_UID,
                       STATX_GID, STATX_ATIME, STATX_MTIME, STATX_CTIME, STATX_INO, STATX_SIZE,
                       STATX_BLOCKS, STATX_BTIME, STATX_MNT_ID));
  table["fcntl"] = one_of(CONSTANTS(
      "F_", F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW, F_SETOWN,
      F_GETOWN, F_SETSIG, F_GETSIG, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETLEASE, F_GETLEASE,
      F_NOTIFY, F_DUPFD_CLOEXEC, F_SETPIPE_SZ, F_GETPIPE_SZ, F_ADD_SEALS, F_GET_SEALS));
  table["lock type"] = one_of(CONSTANTS("F_", F_RDLCK, F_WRLCK, F_UNLCK));
  table["flock"] = any_of(CONSTANTS("LOCK_", LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN));
  table["fadvise"] =
      one_of(CONSTANTS("POSIX_FADV_", POSIX_FADV_NORMAL, POSIX_FADV_RANDOM, POSIX_FADV_SEQUENTIAL,
                       POSIX_FADV_WILLNEED, POSIX_FADV_DONTNEED, POSIX_FADV_NOREUSE));
  // The macros of the last two need headers that clash with the C library's.
  table["ioctl"] =
      one_of(CONSTANTS("", TCGETS, TCSETS, TCSETSW, TCSETSF, TCFLSH, TIOCSCTTY, TIOCGPGRP,
                       TIOCSPGRP, TIOCGWINSZ, TIOCSWINSZ, TIOCGPTN, TIOCSPTLCK, FIONREAD, FIONBIO,
                       FIOCLEX, FIONCLEX, FIOASYNC, SIOCGIFNAME, SIOCGIFCONF, SIOCGIFFLAGS,
                       SIOCGIFINDEX, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE,
                       PERF_EVENT_IOC_REFRESH, PERF_EVENT_IOC_RESET, PERF_EVENT_IOC_PERIOD,
                       PERF_EVENT_IOC_SET_OUTPUT, PERF_EVENT_IOC_SET_FILTER, PERF_EVENT_IOC_ID,
                       PERF_EVENT_IOC_SET_BPF, PERF_EVENT_IOC_PAUSE_OUTPUT) +
             Constants{{0x802c542a, "TCGETS2"}, {0x40049409, "FICLONE"}});
  table["poll"] = any_of(CONSTANTS("POLL", POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL,
                                   POLLRDNORM, POLLRDBAND, POLLWRNORM, POLLWRBAND, POLLRDHUP) +
                         CONSTANTS("EPOLL", EPOLLEXCLUSIVE, EPOLLWAKEUP, EPOLLONESHOT, EPOLLET));
  table["epoll"] = one_of(CONSTANTS("EPOLL_CTL_", EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD));
  table["inotify"] = any_of(
      CONSTANTS("IN_", IN_ACCESS, IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_CLOSE_NOWRITE, IN_OPEN,
                IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF,
                IN_ONLYDIR, IN_DONT_FOLLOW, IN_EXCL_UNLINK, IN_MASK_ADD, IN_ONESHOT));
  table["mount"] = any_of(CONSTANTS("MS_", MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC,
                                    MS_SYNCHRONOUS, MS_REMOUNT, MS_NOATIME, MS_NODIRATIME, MS_BIND,
                                    MS_MOVE, MS_REC, MS_SILENT, MS_UNBINDABLE, MS_PRIVATE, MS_SLAVE,
                                    MS_SHARED, MS_RELATIME, MS_STRICTATIME));
  table["umount"] = any_of(CONSTANTS("MNT_", MNT_FORCE, MNT_DETACH, MNT_EXPIRE, UMOUNT_NOFOLLOW));
}

void add_memory_names(NameTable& table) {
  table["protection"] = any_of(CONSTANTS("PROT_", PROT_NONE, PROT_READ, PROT_WRITE, PROT_EXEC,
                                         PROT_GROWSDOWN, PROT_GROWSUP));
  table["mmap"] = {MAP_TYPE, CONSTANTS("MAP_", MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE),
                   CONSTANTS("MAP_", MAP_FIXED, MAP_ANONYMOUS, MAP_GROWSDOWN, MAP_DENYWRITE,
                             MAP_EXECUTABLE, MAP_LOCKED, MAP_NORESERVE, MAP_POPULATE, MAP_NONBLOCK,
                             MAP_STACK, MAP_HUGETLB, MAP_SYNC, MAP_FIXED_NOREPLACE)};
  table["mremap"] = any_of(CONSTANTS("MREMAP_", MREMAP_MAYMOVE, MREMAP_FIXED, MREMAP_DONTUNMAP));
  table["msync"] = any_of(CONSTANTS("MS_", MS_ASYNC, MS_INVALIDATE, MS_SYNC));
  table["madvise"] = one_of(
      CONSTANTS("MADV_", MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED,
                MADV_FREE, MADV_REMOVE, MADV_DONTFORK, MADV_DOFORK, MADV_MERGEABLE, MADV_HUGEPAGE,
                MADV_NOHUGEPAGE, MADV_DONTDUMP, MADV_DODUMP, MADV_WIPEONFORK, MADV_COLD,
                MADV_PAGEOUT, MADV_POPULATE_READ, MADV_POPULATE_WRITE));
  table["memfd"] = any_of(CONSTANTS("MFD_", MFD_CLOEXEC, MFD_ALLOW_SEALING, MFD_HUGETLB));
  table["random"] = any_of(CONSTANTS("GRND_", GRND_NONBLOCK, GRND_RANDOM, GRND_INSECURE));
}

Constants signal_constants() {
  constexpr int first_real_time = 32;  // the C library's SIGRTMIN is later
  Constants signals;
  for (int number = 1; number <= 64; ++number)
    signals.push_back(
        {static_cast<uint64_t>(number), number < first_real_time
                                            ? str_format("SIG{}", sigabbrev_np(number))
                                            : str_format("SIGRT_{}", number - first_real_time)});
  return signals;
}

void add_task_names(NameTable& table) {
  table["signal"] = one_of(signal_constants());
  table["signal mask"] = one_of(CONSTANTS("SIG_", SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK));
  table["signal handler"] = one_of({{0, "SIG_DFL"}, {1, "SIG_IGN"}});
  table["signal action"] = any_of(CONSTANTS("SA_", SA_NOCLDSTOP, SA_NOCLDWAIT, SA_SIGINFO,
                                            SA_ONSTACK, SA_RESTART, SA_NODEFER, SA_RESETHAND) +
                                  Constants{{0x4000000, "RESTORER"}});
  const Constants sharing =
      CONSTANTS("CLONE_", CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_PIDFD, CLONE_PTRACE,
                CLONE_VFORK, CLONE_PARENT, CLONE_THREAD, CLONE_NEWNS, CLONE_SYSVSEM, CLONE_SETTLS,
                CLONE_PARENT_SETTID, CLONE_CHILD_CLEARTID, CLONE_UNTRACED, CLONE_CHILD_SETTID,
                CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID,
                CLONE_NEWNET, CLONE_IO);
  table["clone"] = {CSIGNAL, signal_constants(), sharing};
  table["clone3"] = any_of(sharing + Constants{{0x80, "NEWTIME"},
                                               {0x100000000, "CLEAR_SIGHAND"},
                                               {0x200000000, "INTO_CGROUP"}});
  table["wait"] = any_of(CONSTANTS("W", WNOHANG, WUNTRACED, WEXITED, WCONTINUED, WNOWAIT) +
                         CONSTANTS("__W", __WNOTHREAD, __WALL, __WCLONE));
  table["wait id"] = one_of(CONSTANTS("P_", P_ALL, P_PID, P_PGID) + Constants{{3, "PIDFD"}});
  table["futex"] = {
      0x7f,
      CONSTANTS("FUTEX_", FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP,
                FUTEX_LOCK_PI, FUTEX_UNLOCK_PI, FUTEX_TRYLOCK_PI, FUTEX_WAIT_BITSET,
                FUTEX_WAKE_BITSET, FUTEX_WAIT_REQUEUE_PI, FUTEX_CMP_REQUEUE_PI, FUTEX_LOCK_PI2),
      CONSTANTS("FUTEX_", FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME)};
  table["resource"] = one_of(
      CONSTANTS("RLIMIT_", RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE,
                RLIMIT_RSS, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_AS, RLIMIT_LOCKS,
                RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO, RLIMIT_RTTIME));
  table["usage"] = one_of(CONSTANTS("RUSAGE_", RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_THREAD));
  table["priority"] = one_of(CONSTANTS("PRIO_", PRIO_PROCESS, PRIO_PGRP, PRIO_USER));
  table["policy"] = {0xff,
                     CONSTANTS("SCHED_", SCHED_OTHER, SCHED_FIFO, SCHED_RR, SCHED_BATCH, SCHED_IDLE,
                               SCHED_DEADLINE),
                     CONSTANTS("SCHED_", SCHED_RESET_ON_FORK)};
  table["prctl"] = one_of(CONSTANTS(
      "PR_", PR_SET_PDEATHSIG, PR_GET_PDEATHSIG, PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_GET_KEEPCAPS,
      PR_SET_KEEPCAPS, PR_SET_NAME, PR_GET_NAME, PR_GET_SECCOMP, PR_SET_SECCOMP, PR_CAPBSET_READ,
      PR_CAPBSET_DROP, PR_GET_SECUREBITS, PR_SET_SECUREBITS, PR_SET_TIMERSLACK, PR_GET_TIMERSLACK,
      PR_SET_MM, PR_SET_PTRACER, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS,
      PR_SET_THP_DISABLE, PR_CAP_AMBIENT, PR_TASK_PERF_EVENTS_DISABLE, PR_TASK_PERF_EVENTS_ENABLE));
  table["arch_prctl"] = one_of({});
#ifdef __x86_64__
  table["arch_prctl"].choices =
      CONSTANTS("ARCH_", ARCH_SET_GS, ARCH_SET_FS, ARCH_GET_FS, ARCH_GET_GS);
#endif
  table["clock"] = one_of(CONSTANTS(
      "CLOCK_", CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID,
      CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME,
      CLOCK_REALTIME_ALARM, CLOCK_BOOTTIME_ALARM, CLOCK_TAI));
  table["timer"] = any_of(CONSTANTS("TIMER_", TIMER_ABSTIME));
  table["interval timer"] = one_of(CONSTANTS("ITIMER_", ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF));
  table["perf_event_open"] =
      any_of(CONSTANTS("PERF_FLAG_", PERF_FLAG_FD_NO_GROUP, PERF_FLAG_FD_OUTPUT,
                       PERF_FLAG_PID_CGROUP, PERF_FLAG_FD_CLOEXEC));
}

void add_socket_names(NameTable& table) {
  table["family"] = one_of(CONSTANTS("AF_", AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6, AF_NETLINK,
                                     AF_PACKET, AF_CAN, AF_BLUETOOTH, AF_ALG, AF_VSOCK, AF_XDP));
  table["socket"] = {0xf, CONSTANTS("SOCK_", SOCK_STREAM, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET),
                     CONSTANTS("SOCK_", SOCK_CLOEXEC, SOCK_NONBLOCK)};
  const Constants protocols = CONSTANTS("IPPROTO_", IPPROTO_IP, IPPROTO_ICMP, IPPROTO_TCP,
                                        IPPROTO_UDP, IPPROTO_IPV6, IPPROTO_ICMPV6, IPPROTO_SCTP);
  table["protocol"] = one_of(protocols);
  table["socket level"] =
      one_of(CONSTANTS("SOL_", SOL_SOCKET, SOL_PACKET, SOL_NETLINK) + protocols);
  table["socket option"] = one_of(
      CONSTANTS("SO_", SO_DEBUG, SO_REUSEADDR, SO_TYPE, SO_ERROR, SO_BROADCAST, SO_SNDBUF,
                SO_RCVBUF, SO_KEEPALIVE, SO_PRIORITY, SO_LINGER, SO_REUSEPORT, SO_PASSCRED,
                SO_PEERCRED, SO_RCVTIMEO, SO_SNDTIMEO, SO_BINDTODEVICE, SO_ATTACH_FILTER,
                SO_TIMESTAMP, SO_SNDBUFFORCE, SO_RCVBUFFORCE, SO_MARK, SO_PROTOCOL, SO_DOMAIN));
  table["tcp option"] = one_of(CONSTANTS(
      "TCP_", TCP_NODELAY, TCP_MAXSEG, TCP_CORK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT,
      TCP_DEFER_ACCEPT, TCP_INFO, TCP_QUICKACK, TCP_CONGESTION, TCP_USER_TIMEOUT, TCP_FASTOPEN));
  table["message"] =
      any_of(CONSTANTS("MSG_", MSG_OOB, MSG_PEEK, MSG_DONTROUTE, MSG_CTRUNC, MSG_TRUNC,
                       MSG_DONTWAIT, MSG_EOR, MSG_WAITALL, MSG_CONFIRM, MSG_ERRQUEUE, MSG_NOSIGNAL,
                       MSG_MORE, MSG_WAITFORONE, MSG_ZEROCOPY, MSG_FASTOPEN, MSG_CMSG_CLOEXEC));
  table["shutdown"] = one_of(CONSTANTS("SHUT_", SHUT_RD, SHUT_WR, SHUT_RDWR));
}

#undef CONSTANTS

void add_kernel_names(NameTable& table, const std::optional<Types>& kernel) {
  const auto add = [&](std::string_view name, std::string_view prefix, auto make) {
    Constants constants;
    if (const auto type = kernel ? kernel->find(name) : std::nullopt)
      for (const Enumerator& each : type->enumerators())
        if (each.name.starts_with(prefix) && !each.name.ends_with("_MAX"))
          constants.push_back(
              {static_cast<uint64_t>(each.value), without_prefix(each.name, prefix)});
    table[name] = make(std::move(constants));
  };
  add("enum perf_event_sample_format", "PERF_SAMPLE_", any_of);
  add("enum perf_event_read_format", "PERF_FORMAT_", any_of);
  add("enum perf_branch_sample_type", "PERF_SAMPLE_BRANCH_", any_of);
  add("enum bpf_cmd", "BPF_", one_of);
  add("enum bpf_map_type", "BPF_MAP_TYPE_", one_of);
  add("enum bpf_prog_type", "BPF_PROG_TYPE_", one_of);
}

}  // namespace

void ValueNames::append(std::string& out, uint64_t value, size_t size) const {
  const uint64_t all = size < 8 ? (uint64_t{1} << size * 8) - 1 : UINT64_MAX;
  const size_t start = out.size();
  const auto next = [&]() -> std::string& { return out.size() == start ? out : out += '|'; };
  uint64_t rest = value & all;
  const auto choice = std::find_if(choices.begin(), choices.end(), [&](const Constant& each) {
    return (each.value & all) == (rest & choice_mask);
  });
  if (choice != choices.end()) {
    out += choice->name;
    rest &= ~choice_mask;
  } else if (const auto number = static_cast<int64_t>(value);
             choice_mask == UINT64_MAX && number < 4096) {
    return append_number(out, number);
  }
  for (const Constant& flag : flags)
    if (const uint64_t bits = flag.value & all;
        flag.value ? bits && (rest & bits) == bits : value == 0) {
      next() += flag.name;
      rest &= ~bits;
    }
  if (rest || out.size() == start) (rest_in_octal ? append_octal : append_hex)(next(), rest);
}

Vocabulary::Vocabulary(const std::optional<Types>& kernel) {
  add_file_names(names_);
  add_memory_names(names_);
  add_task_names(names_);
  add_socket_names(names_);
  add_kernel_names(names_, kernel);
}

}  // namespace libprof::inline v1
