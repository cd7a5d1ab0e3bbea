#pragma once

#include "libprof/syscalls/bpf/kernel.h"

const volatile struct TraceSettings settings = {0};

enum Phase {
  phase_new,  ///< it may have been in a call since before tracing began
  phase_idle,
  phase_in_call,
  phase_in_other_call,
  phase_forked,  ///< about to return from its parent's call
  phase_held,    ///< a command before its execve
};

struct Thread {
  __u64 arguments[trace_arguments];
  __u64 start;
  __u64 files[trace_file_slots];  ///< fingerprints of the paths that the library has
  __s32 pid;
  __s32 tid;
  __s32 number;
  __u16 flags;
  __u16 failed_copies;
  __u8 phase;
  __u8 abi;
  __u8 reported;
  __u8 new_program;
};

/// No piece starts past this.
enum { record_room = 16384 };

/// Selects the draft in which a record is put together. The functions that fill a draft are global,
/// so that the verifier checks each once and not once per loop iteration. They take no pointers,
/// and so look the draft up by its side. Each side needs its own: a program never runs twice at
/// once on a CPU, but the entry and return programs may preempt each other.
enum Side { entry_side, return_side };
struct Draft {
  __u64 used;
  __u64 arguments[trace_arguments];
  __s64 result;
  struct dentry* dentry;
  struct vfsmount* mount;
  __u32 abi;
  __u32 failed;
  __u8 bytes[record_room + sizeof(struct TracePiece) + trace_most_bytes];
};

#define MAP(name, kind, entries, flags, Key, Value) \
  struct {                                          \
    __uint(type, kind);                             \
    __uint(max_entries, entries);                   \
    __uint(map_flags, flags);                       \
    __type(key, Key);                               \
    __type(value, Value);                           \
  } name SEC(".maps")

// The maps with one entry here, except `shared`, are resized by the library before loading.
MAP(threads, map_task_storage, 0, map_no_prealloc, int, struct Thread);
MAP(drafts, map_percpu_array, 2, 0, __u32, struct Draft);
MAP(plans, map_array, trace_other_slot + 1, map_mappable, __u32, struct TracePlan);
MAP(shared, map_array, 1, map_mappable, __u32, struct TraceShared);
MAP(chosen, map_hash, 1, 0, __s32, __u32);
MAP(cgroups, map_cgroup_array, 1, 0, __u32, __u32);
MAP(tallies, map_hash, 1, map_no_prealloc, struct TraceTallyKey, struct TraceTally);
struct {
  __uint(type, map_ring);
  __uint(max_entries, 1);
} ring SEC(".maps");

static __always_inline void* element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

#define COUNT(what)                                         \
  do {                                                      \
    struct TraceShared* counters = element(&shared, 0);     \
    if (counters) __sync_fetch_and_add(&counters->what, 1); \
  } while (0)
