#pragma once

#include <deque>

#include <libprof/profile.hpp>
#include <libprof/warning.hpp>

#include "libprof/types/outline.hpp"

namespace libprof::inline v1 {

/// Stacks that share their outer frames share nodes. Node 0 is the empty stack.
struct StackNode {
  uint32_t parent = 0;
  /// What identifies the innermost frame.
  uint32_t frame = 0;
};

class PayloadKeys;

/// What a Profile holds. Everything refers to everything else by its index.
struct ProfileData {
  static const ProfileData& of(const Profile& profile) { return *profile.data_; }

  /// The binary of the sites "[blocked]" and "[preempted]". In a profile of wall-clock time, the
  /// stack of a thread that is not running ends in one of them.
  static constexpr std::string_view off_cpu = "[off-cpu]";

  /// A function or, if lines are kept, one of its lines. Its strings are indexes of `strings`.
  struct Site {
    uint32_t binary = 0;
    uint32_t function = 0;
    uint32_t file = 0;
    uint32_t line = 0;
    /// The function's start, which tells equal names apart; without a name, the place itself.
    uint64_t position = 0;
    /// Where a line is unknown or details are kept, how far into the function.
    uint32_t offset = 0;
    /// With details, the page of 4 KiB at which its segment starts in the binary's file.
    uint32_t segment_page = 0;
    /// With details: the binary's build id in hexadecimal, and whether `position` is an offset in
    /// its file or else an address.
    uint32_t build_id = 0;
    bool in_file = false;
    bool in_kernel = false;
    bool inlined = false;

    bool operator==(const Site&) const = default;
  };

  /// What a sample has besides its code. What is not kept is as here.
  struct Context {
    uint32_t event = 0;
    uint32_t comm = 0;
    int32_t pid = -1;
    int32_t tid = -1;
    int32_t cpu = -1;
    uint32_t branch_flags = 0;
    uint64_t time = 0;
    /// What its thread said that it was doing, as an index of `strings`.
    uint32_t label = 0;
    /// The values of the `payload_keys`, as an index of `strings`.
    uint32_t payload = 0;
    /// An index of `details`, if any are kept.
    uint32_t detail = 0;

    bool operator==(const Context&) const = default;
  };

  /// What a sample touched. Its strings are indexes of `strings`.
  struct Detail {
    struct Numbers {
      uint64_t source = 0;
      uint64_t weight = 0;
      uint64_t address = 0;
      uint64_t physical_address = 0;
      uint64_t page_size = 0;
      uint16_t instruction_latency = 0;
      uint16_t retire_latency = 0;

      bool operator==(const Numbers&) const = default;
    };

    Numbers numbers;
    uint32_t type = 0;
    uint32_t field = 0;
    uint32_t type_line = 0;
    uint32_t instruction = 0;
    uint32_t data_binary = 0;
    uint32_t variable = 0;
    uint64_t variable_offset = 0;
    /// In a detailed profile: an index of `outlines`, and the bytes of that type.
    uint32_t outline = 0;
    uint64_t offset = 0;
    uint64_t size = 0;
    bool in_kernel = false;
  };

  /// Samples that are alike in all that is kept.
  struct CellKey {
    uint32_t context = 0;
    /// The real function that was sampled, or that a branch left.
    uint32_t site = 0;
    uint32_t stack = 0;
    /// Where a branch went.
    uint32_t target = 0;

    bool operator==(const CellKey&) const = default;
  };
  struct Cell {
    CellKey key;
    Weight weight;
  };

  /// One recording or live session. What is unknown is empty or 0.
  struct Run {
    std::string recording;
    std::vector<std::string> command_line;
    std::string host;
    std::string kernel;
    std::string processor;
    /// In nanoseconds since 1970.
    uint64_t time_of_day = 0;
    Warnings warnings;
  };

  /// The first is empty. A deque, since views of them are kept.
  std::deque<std::string> strings{1};
  std::vector<Site> sites;
  std::vector<StackNode> stacks{1};
  std::vector<Context> contexts;
  std::vector<Cell> cells;
  std::vector<Detail> details;
  /// The first is empty.
  std::vector<Outline> outlines = {{}};

  std::vector<ProfileEvent> events;
  /// Those whose types are estimates.
  std::vector<bool> skidding_events;
  uint64_t lost = 0;
  Warnings warnings;
  /// Why samples lack types. A detailed profile keeps these apart, for its page to show with them.
  Warnings type_warnings;
  SampleFilter filter;
  /// A bit for each Kept that it has.
  unsigned kept = 0;
  /// Null if it has none.
  std::shared_ptr<const PayloadKeys> payload_keys;
  std::vector<Run> runs;
  /// With details, the times of the first sample and of the last.
  TimeRange span{UINT64_MAX, 0};
  /// The most that a context's time lies before its samples'. 0 if times are not kept.
  uint64_t time_step = 0;
};

}  // namespace libprof::inline v1
