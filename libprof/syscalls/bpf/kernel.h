// The little that the program knows of the kernel. The structs name only the members that it reads:
// libbpf finds their real offsets in the running kernel's BTF.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the kernel's names
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16, __be16;
typedef int __s32;
typedef unsigned int __u32, __be32, __wsum;
typedef long long __s64;
typedef unsigned long long __u64;

#include <bpf/bpf_helpers.h>
// After the helpers, which it needs.
#include <bpf/bpf_core_read.h>

enum {
  map_hash = 1,
  map_array = 2,
  map_percpu_array = 6,
  map_cgroup_array = 8,
  map_ring = 27,
  map_task_storage = 29,
};
enum { map_no_prealloc = 1, map_mappable = 1 << 10 };
enum { ring_no_wakeup = 1, ring_force_wakeup = 2 };
enum { ring_unread_bytes = 0 };
enum { storage_create = 1 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
  unsigned long bx, cx, dx, si, di, bp, r8, r9, r10, orig_ax;  // x86-64
  __u64 regs[31], orig_x0;                                     // arm64
  __s32 syscallno;
};
struct thread_info {
  unsigned long flags;
  __u32 status;
};
struct ns_common {
  unsigned int inum;
};
struct pid_namespace {
  struct ns_common ns;
};
struct upid {
  int nr;
  struct pid_namespace* ns;
};
struct pid {
  unsigned int level;
  struct upid numbers[1];
};
struct super_block {
  unsigned long s_magic;
};
struct inode {
  unsigned long i_ino;
  struct super_block* i_sb;
};
struct qstr {
  __u64 hash_len;
  const unsigned char* name;
};
struct hlist_bl_node {
  struct hlist_bl_node** pprev;
};
struct dentry {
  struct hlist_bl_node d_hash;
  struct dentry* d_parent;
  struct qstr d_name;
  struct inode* d_inode;
};
struct vfsmount {
  struct dentry* mnt_root;
};
struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
};
struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};
struct file {
  struct path f_path;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct fs_struct {
  struct path root;
};
struct mm_struct {
  unsigned long arg_start, arg_end, env_end;
};
typedef struct {
  int counter;
} atomic_t;
struct signal_struct {
  atomic_t live;
};
struct task_struct {
  struct thread_info thread_info;
  int pid, tgid;
  char comm[16];
  struct task_struct* group_leader;
  struct pid* thread_pid;
  struct mm_struct* mm;
  struct fs_struct* fs;
  struct files_struct* files;
  struct signal_struct* signal;
};

#pragma clang attribute pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

/// Keeps the compiler from checking one register and then using a copy, whose bounds the verifier
/// does not know.
#define PIN(variable) __asm__ volatile("" : "+r"(variable))

#include "libprof/syscalls/bpf/protocol.h"

#if defined(LIBPROF_BPF_x86_64)

static __always_inline __u32 abi_of(struct task_struct* task, __s32 number) {
  enum { status_compat = 2, x32_bit = 0x40000000 };
  // The status also tells of `int 0x80` in a 64-bit program.
  if (task->thread_info.status & status_compat) return trace_abi_32;
  return number > 0 && (number & x32_bit) ? trace_abi_x32 : trace_abi_native;
}

static __always_inline __s32 number_of(struct pt_regs* regs) { return (__s32)regs->orig_ax; }

/// The rename calls of x86-64 and of i386. Taking another call for one costs only time.
static __always_inline int may_rename(__s32 number) {
  return number == 82 || number == 264 || number == 316 || number == 38 || number == 302 ||
         number == 353;
}

static __always_inline void read_arguments(struct pt_regs* regs, __u32 abi, __u64* out) {
  out[2] = regs->dx;
  if (abi == trace_abi_32) {
    out[0] = regs->bx, out[1] = regs->cx, out[3] = regs->si, out[4] = regs->di, out[5] = regs->bp;
    barrier();  // merged loads of the two branches could not be relocated
  } else {
    out[0] = regs->di, out[1] = regs->si, out[3] = regs->r10, out[4] = regs->r8, out[5] = regs->r9;
  }
}

#elif defined(LIBPROF_BPF_aarch64)

static __always_inline __u32 abi_of(struct task_struct* task, __s32 number) {
  enum { flag_32_bit = 1 << 22 };
  (void)number;
  return task->thread_info.flags & flag_32_bit ? trace_abi_32 : trace_abi_native;
}

static __always_inline __s32 number_of(struct pt_regs* regs) { return regs->syscallno; }

/// The rename calls of arm64 and of 32-bit Arm. Taking another call for one costs only time.
static __always_inline int may_rename(__s32 number) {
  return number == 38 || number == 276 || number == 329 || number == 382;
}

static __always_inline void read_arguments(struct pt_regs* regs, __u32 abi, __u64* out) {
  (void)abi;
  out[0] = regs->orig_x0, out[1] = regs->regs[1], out[2] = regs->regs[2];
  out[3] = regs->regs[3], out[4] = regs->regs[4], out[5] = regs->regs[5];
}

#endif
