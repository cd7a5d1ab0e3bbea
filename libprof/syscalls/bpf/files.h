// The path of a descriptor, as it is at the call. Asking procfs later would be too late.
#pragma once

#include "libprof/syscalls/bpf/memory.h"

enum { most_path_steps = 64, most_name_size = 256 };

/// Goes one name or one mount towards the thread's root, and says whether it has arrived.
__noinline int climb(__u32 side) {
  struct Draft* draft = element(&drafts, side);
  if (!draft) return 1;
  struct dentry* dentry = draft->dentry;
  struct vfsmount* place = draft->mount;
  struct fs_struct* fs = bpf_get_current_task_btf()->fs;
  if (dentry == BPF_CORE_READ(fs, root.dentry) && place == BPF_CORE_READ(fs, root.mnt)) return 1;

  if (dentry == BPF_CORE_READ(place, mnt_root)) {
    const __u64 offset = __builtin_preserve_field_info(((struct mount*)0)->mnt, 0);
    struct mount* mount = (void*)((char*)place - offset);
    struct mount* parent = BPF_CORE_READ(mount, mnt_parent);
    draft->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    draft->mount = (void*)((char*)parent + offset);
    return parent == mount;
  }
  void* name = next_piece(draft);
  if (!name) return 0;
  const long size =
      bpf_probe_read_kernel_str(name, most_name_size, BPF_CORE_READ(dentry, d_name.name));
  if (size > 0) draft->used += size;
  draft->dentry = BPF_CORE_READ(dentry, d_parent);
  return draft->dentry == dentry;
}

static __always_inline __u32 state_of(struct dentry* dentry, struct vfsmount* mount) {
  if (BPF_CORE_READ(dentry, d_parent) != dentry)
    return BPF_CORE_READ(dentry, d_hash.pprev) ? trace_file_linked : trace_file_deleted;
  return dentry == BPF_CORE_READ(mount, mnt_root) ? trace_file_linked : trace_file_nameless;
}

__noinline int copy_path(__u32 side, __u32 fd, __u64 file_address) {
  struct Draft* draft = element(&drafts, side);
  struct TracePiece* piece = draft ? next_piece(draft) : NULL;
  if (!piece) return 0;
  *piece = (struct TracePiece){fd, 0, trace_piece_file};
  const __u64 start = draft->used += sizeof *piece;
  if (!file_address) return 1;

  struct file* file = (void*)file_address;
  struct dentry* dentry = draft->dentry = BPF_CORE_READ(file, f_path.dentry);
  struct inode* inode = BPF_CORE_READ(dentry, d_inode);
  draft->mount = BPF_CORE_READ(file, f_path.mnt);
  struct TraceFile* about = (void*)(piece + 1);
  about->inode = BPF_CORE_READ(inode, i_ino);
  about->file_system = (__u32)BPF_CORE_READ(inode, i_sb, s_magic);
  about->state = state_of(dentry, draft->mount);
  draft->used += sizeof *about;
  __u32 steps = 0;
  while (steps < most_path_steps && !climb(side)) ++steps;
  if (steps == most_path_steps) about->state = trace_file_cut;
  piece->size = (__u32)(draft->used - start);
  draft->used = padded(draft->used);
  return 1;
}

/// The kernel reuses its objects' addresses at once, and renames and unlinks in place, so an
/// address alone does not identify a path. This runs for most calls and each read is expensive. So
/// a single read covers the dentry from its hash links to its inode, which includes its parent and
/// its name's hash.
static __always_inline __u64 fingerprint_of(struct file* file) {
  enum { path_words = 2, dentry_words = 6 };
  __u64 words[path_words + dentry_words];
  bpf_core_read(words, path_words * 8, &file->f_path);
  struct dentry* dentry = (void*)words[1];
  bpf_core_read(words + path_words, dentry_words * 8, &dentry->d_hash);
  __u64 print = 0;
  for (int index = 0; index < path_words + dentry_words; ++index)
    print = print * 0x9e3779b97f4a7c15 + words[index];
  // Pipes and sockets are their own parents, and differ only in their numbers.
  const int is_own_parent = words[path_words + 2] == (__u64)dentry;
  return is_own_parent ? print + BPF_CORE_READ(dentry, d_inode, i_ino) : print;
}

/// Copies nothing if the library has this path already.
__noinline int copy_file(__u32 side, __u32 fd) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct Thread* thread = bpf_task_storage_get(&threads, task, NULL, 0);
  if (!thread || (__s32)fd < 0) return 0;
  struct fdtable* table = task->files->fdt;
  struct file* file = NULL;
  if (fd < table->max_fds) bpf_probe_read_kernel(&file, sizeof(void*), table->fd + fd);
  // Renaming a folder changes the paths below it, but none of their dentries.
  const struct TraceShared* counters = element(&shared, 0);
  const __u64 print =
      ((file ? fingerprint_of(file) : 1) ^ (__u64)fd << 32) + (counters ? counters->renames : 0);
  __u64* known = &thread->files[fd % trace_file_slots];
  if (*known != print && copy_path(side, fd, (__u64)file)) *known = print;
  return 1;
}
