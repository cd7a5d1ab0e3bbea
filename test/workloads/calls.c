// Makes known system calls. usage: calls MODE FOLDER, where the folder is empty and is left so.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[4096];

static void files(void) {
  struct stat status;
  struct statx extended;
  struct statfs system;
  mkdirat(AT_FDCWD, "folder", 0750);
  const int folder = open("folder", O_RDONLY | O_DIRECTORY);
  const int fd = openat(folder, "a \"b\"\n", O_RDWR | O_CREAT | O_CLOEXEC, 0640);
  write(fd, "0123456789012345678901234567890123456789", 40);
  writev(fd, (struct iovec[]){{"ab", 2}, {"c\0", 2}}, 2);
  lseek(fd, -4, SEEK_END);
  readv(fd, (struct iovec[]){{buffer, 3}, {buffer + 8, 9}}, 2);
  pwrite(fd, "xy", 2, 1);
  pread(fd, buffer, 4, 0);
  fchmod(fd, 0600);
  fstatat(fd, "", &status, AT_EMPTY_PATH);
  fstatfs(fd, &system);
  ftruncate(fd, 10);
  fsync(fd);
  flock(fd, LOCK_EX | LOCK_NB);
  fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 5});
  fcntl(fd, F_GETFD);
  renameat(folder, "a \"b\"\n", folder, "moved");
  futimens(fd, (struct timespec[]){{1, 2}, {3, 4}});
  futimens(fd, (struct timespec[]){{0, UTIME_NOW}, {0, UTIME_OMIT}});
  fcntl(fd, F_GETFL);
  symlinkat("moved", folder, "link");
  readlinkat(folder, "link", buffer, sizeof buffer);
  linkat(folder, "moved", folder, "hard", 0);
  statx(folder, "link", AT_SYMLINK_NOFOLLOW, STATX_SIZE, &extended);
  faccessat(folder, "absent", R_OK | W_OK, 0);
  const char* names[] = {"link", "hard", "moved"};
  for (int index = 0; index < 3; ++index) unlinkat(folder, names[index], 0);
  dup3(fd, fd + 8, 0);
  syscall(SYS_getdents64, folder, buffer, sizeof buffer);
  close(fd), close(fd), close(fd + 8), close(folder);
  unlinkat(AT_FDCWD, "folder", AT_REMOVEDIR);
  getcwd(buffer, sizeof buffer);
}

static void handler(int number) { (void)number; }

static void common(void) {
  files();
  int ends[2], status;
  pipe2(ends, O_CLOEXEC);
  write(ends[1], "x", 1);
  ioctl(ends[0], FIONREAD, &status);
  ppoll((struct pollfd[]){{ends[0], POLLIN}}, 1, NULL, NULL);
  fd_set set = {0};
  FD_SET(ends[0], &set), FD_SET(ends[1], &set);
  pselect(ends[1] + 1, &set, NULL, NULL, NULL, NULL);
  const int epoll = epoll_create1(0);
  epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = 17}});
  epoll_pwait(epoll, (struct epoll_event*)buffer, 4, 0, NULL);
  read(ends[0], buffer, 100);
  close(eventfd(0, EFD_NONBLOCK));
  close(memfd_create("memory", MFD_CLOEXEC));
  void* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
  madvise(page, 4096, MADV_DONTNEED);
  munmap(page, 4096);
  uname((struct utsname*)buffer);
  getrusage(RUSAGE_SELF, (struct rusage*)buffer);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  umask(027);
  nanosleep(&(struct timespec){0, 2000000}, NULL);
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  sigaddset(&action.sa_mask, SIGINT), sigaddset(&action.sa_mask, SIGTERM);
  sigaction(SIGUSR1, &action, NULL);
  kill(getpid(), SIGUSR1);
  if (fork() == 0) execl("/bin/true", "true", "two words", "", NULL);
  wait(&status);
}

static void sockets(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (bind(server, (void*)&address, size) || listen(server, 1) ||
      getsockname(server, (void*)&address, &size))
    exit(1);
  printf("%d\n", ntohs(address.sin_port));
  const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP);
  connect(client, (void*)&address, size);
  const int peer = accept4(server, (void*)&address, &size, SOCK_CLOEXEC);
  send(client, "ping", 4, MSG_NOSIGNAL);
  recv(peer, buffer, sizeof buffer, 0);
  shutdown(client, SHUT_WR);

  struct sockaddr_un name = {AF_UNIX, "socket"};
  const int local = socket(AF_UNIX, SOCK_DGRAM, 0);
  bind(local, (void*)&name, sizeof name);
  sendmsg(local, &(struct msghdr){&name, sizeof name, &(struct iovec){"pong", 4}, 1}, 0);
  recvmsg(local, &(struct msghdr){NULL, 0, &(struct iovec){buffer, 64}, 1}, 0);
  unlink("socket");
}

// Each ends where memory does, so that a copy of the kernel's whole struct would fail.
static void structs(void) {
  const long page = sysconf(_SC_PAGESIZE);
  char* end = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(end += page, page);
  struct perf_event_attr attr = {.type = 1, .sample_freq = 99, .freq = 1, .disabled = 1};
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID, attr.config1 = 0x10;
  syscall(SYS_perf_event_open, memcpy(end - 64, &attr, 64), 0, -1, -1, 0x1000);
  const struct open_how how = {O_WRONLY | O_CREAT, 0600, RESOLVE_BENEATH};
  syscall(SYS_openat2, AT_FDCWD, "../outside", memcpy(end - 24, &how, 24), 24);
  const struct clone_args child = {.flags = CLONE_FS, .exit_signal = SIGCHLD};
  if (syscall(SYS_clone3, memcpy(end - 64, &child, 64), 64) == 0) _exit(3);
  waitid(P_ALL, 0, (siginfo_t*)buffer, WEXITED);
  const union bpf_attr map = {.map_type = BPF_MAP_TYPE_HASH, .key_size = 4};
  syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof map);
  syscall(SYS_newfstatat, AT_FDCWD, 8, 16, 0);
  syscall(999, 1, 2, 3, 4, 5, 6);
}

// A new mapping of a file has no pages until they are touched.
static char* untouched(const char* text) {
  const int fd = memfd_create("strings", 0);
  write(fd, text, strlen(text) + 1);
  return mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
}

static void unread(void) {
  openat(AT_FDCWD, untouched("never/touched"), O_RDONLY);
  execl(untouched("/bin/true"), "true", untouched("late"), NULL);
}

static void wait_until_asleep(int tid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/syscall", tid);
  for (int number = -1; number != SYS_futex; sched_yield()) {
    FILE* file = fopen(path, "r");
    if (fscanf(file, "%d", &number) != 1) number = -1;
    fclose(file);
  }
}

static void* exec_from_thread(void* unused) {
  prctl(PR_SET_NAME, "odd\n\"name\xff");
  wait_until_asleep(getpid());
  execl("/bin/true", "true", NULL);
  return unused;
}

static void threads(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
  nanosleep(&(struct timespec){1000, 0}, &(struct timespec){0});
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, exec_from_thread, NULL);
  pthread_join(thread, NULL);
}

static void seccomp(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EXDEV),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
  chdir("forbidden");
}

// 20 is getpid to a 32-bit program, and writev to a 64-bit one.
static void int80(void) {
#ifdef __x86_64__
  long number = 20;
  __asm__ volatile("int $0x80" : "+a"(number) : "c"(0) : "r8", "r9", "r10", "r11", "memory");
#endif
}

// One thread waits for a line in the file "gate", and then each thread makes one call.
static void* second_thread(void* barrier) {
  pthread_barrier_wait(barrier);
  syscall(SYS_getsid, 0);
  return NULL;
}

static void attached(void) {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_t thread;
  pthread_create(&thread, NULL, second_thread, &barrier);
  read(open("gate", O_RDWR), buffer, 77);
  pthread_barrier_wait(&barrier);
  pthread_join(thread, NULL);
  if (fork() == 0) syscall(SYS_getpgid, 0), _exit(0);
  wait(NULL);
}

int main(int argc, char** argv) {
  if (argc != 3 || chdir(argv[2]) != 0) return 2;
  syscall(SYS_close_range, 3, ~0U, 0);
#define MODE(name) \
  if (strcmp(argv[1], #name) == 0) return name(), 0
  MODE(common);
  MODE(sockets);
  MODE(structs);
  MODE(unread);
  MODE(threads);
  MODE(seccomp);
  MODE(int80);
  MODE(attached);
  return 2;
}
