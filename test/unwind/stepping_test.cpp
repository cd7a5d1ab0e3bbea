// Single-steps a program, keeps a shadow stack of the calls and signals that it sees, and unwinds
// at every instruction: in prologues, epilogues, stubs, the lazy binder, the vdso and trampolines.

#ifdef __x86_64__

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "libprof/base/format.hpp"
#include "test/support/process.hpp"
#include "test/unwind/listed_code.hpp"

namespace libprof::test {
namespace {

class SteppedProgram {
 public:
  /// Stops at the first instruction, which is the dynamic linker's if there is one.
  explicit SteppedProgram(const std::string& program) : pid_(fork()) {
    if (pid_ == 0) {
      char* const no_environment[] = {nullptr};
      if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
        execle(program.c_str(), "detours", "all", "0", nullptr, no_environment);
      _exit(1);
    }
    if (wait_for_stop()) load();
  }
  ~SteppedProgram() {
    if (alive_ && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  bool alive() const { return alive_; }

  /// Skips what comes before the program's own entry point, which takes many steps.
  void run_to_entry_point() {
    const std::string vector = contents_of(str_format("/proc/{}/auxv", pid_));
    Cursor in{bytes_of(vector)};
    while (in.u64() != 9 /* AT_ENTRY */ && in.ok()) in.u64();
    const uint64_t entry = in.u64();
    const long code = ptrace(PTRACE_PEEKTEXT, pid_, entry, 0);
    ptrace(PTRACE_POKETEXT, pid_, entry, 0xccL);
    ptrace(PTRACE_CONT, pid_, 0, 0);
    wait_for_stop();
    ptrace(PTRACE_POKETEXT, pid_, entry, code);
    ptrace(PTRACE_POKEUSER, pid_, offsetof(user_regs_struct, rip), entry);
    load();
  }

  void step() {
    const user_regs_struct before = registers_;
    const bool delivers = signal_ == SIGUSR1 || signal_ == SIGILL;
    ptrace(PTRACE_SINGLESTEP, pid_, 0, delivers ? signal_ : 0);
    if (!wait_for_stop()) return;
    load();
    const uint64_t top = ptrace(PTRACE_PEEKDATA, pid_, registers_.rsp, 0);
    if (delivers) {
      shadow_.push_back({{before.rip, false}, registers_.rsp + 8});
      shadow_.push_back({{top, false}, registers_.rsp});
    } else if (registers_.rsp == before.rsp - 8 && top - before.rip - 2 < 14 &&
               top != registers_.rip) {
      shadow_.push_back({{top, true}, registers_.rsp});
    } else if (!shadow_.empty() && registers_.rip == shadow_.back().frame.address &&
               registers_.rsp > shadow_.back().slot) {
      shadow_.pop_back();
    }
  }

  std::vector<UnwoundFrame> truth() const {
    std::vector<UnwoundFrame> frames{{registers_.rip}};
    for (const auto& call : shadow_) frames.insert(frames.begin() + 1, call.frame);
    return frames;
  }

  const user_regs_struct& registers() const { return registers_; }

  UnwindEnd unwind(std::vector<UnwoundFrame>& frames) {
    if (!code_.find_code(registers_.rip)) read_mappings();
    const auto values = in_sample_order(registers_);
    return unwinder_.unwind(as_sampled(values), dump_from(registers_.rsp), code_, 100, frames);
  }

  /// With these registers, and the stack as it is now.
  UnwindEnd unwind_precise(const user_regs_struct& registers, std::optional<uint64_t> interrupted,
                           std::vector<UnwoundFrame>& frames) {
    if (!code_.find_code(registers_.rip)) read_mappings();
    const auto values = in_sample_order(registers);
    return unwinder_.unwind_precise(as_sampled(values), interrupted, dump_from(registers.rsp),
                                    code_, 100, frames);
  }

  /// Where each frame's function starts.
  std::vector<uint64_t> functions_of(const std::vector<UnwoundFrame>& frames) {
    std::vector<uint64_t> starts;
    for (const UnwoundFrame& frame : frames) {
      const uint64_t address = frame.address - frame.is_return_address;
      const CodeRegion region = code_.find_code(address).value_or(CodeRegion{});
      const uint64_t bias = region.start - region.file_offset;
      const auto function = region.table ? region.table->function_at(address - bias) : std::nullopt;
      starts.push_back(function ? function->start + bias : address);
    }
    return starts;
  }

  std::string describe(const std::vector<UnwoundFrame>& frames) {
    std::string text;
    for (const UnwoundFrame& frame : frames) {
      const CodeRegion region = code_.find_code(frame.address).value_or(CodeRegion{});
      str_append(text, " {}+{:#x}{}", paths_[region.start],
                 frame.address - region.start + region.file_offset,
                 frame.is_return_address ? "" : "!");
    }
    return text;
  }

 private:
  struct Call {
    UnwoundFrame frame;
    uint64_t slot;
  };

  static std::array<uint64_t, 17> in_sample_order(const user_regs_struct& r) {
    return {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
            r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  }
  static Registers as_sampled(std::span<const uint64_t> values) {
    return {PERF_SAMPLE_REGS_ABI_64, unwind_register_mask(UnwindMachine::x86_64),
            PackedSpan<uint64_t>{std::as_bytes(values)}};
  }

  UserStack dump_from(uint64_t sp) {
    const iovec local{stack_, sizeof stack_};
    const iovec remote{reinterpret_cast<void*>(sp), sizeof stack_};
    const size_t copied = std::max<ssize_t>(process_vm_readv(pid_, &local, 1, &remote, 1, 0), 0);
    return {std::as_bytes(std::span{stack_}).first(copied), sizeof stack_};
  }

  bool wait_for_stop() {
    int status = 0;
    alive_ = waitpid(pid_, &status, 0) == pid_ && WIFSTOPPED(status);
    signal_ = WSTOPSIG(status);
    return alive_;
  }

  void load() { ptrace(PTRACE_GETREGS, pid_, 0, &registers_); }

  void read_mappings() {
    for (const std::string& line : lines_of(contents_of(str_format("/proc/{}/maps", pid_)))) {
      Words words = words_of(line);
      words.resize(6);
      if (words[1][2] != 'x') continue;
      const uint64_t start = std::stoull(words[0], nullptr, 16);
      code_.add(start, std::stoull(words[0].substr(words[0].find('-') + 1), nullptr, 16),
                std::stoull(words[2], nullptr, 16), words[5]);
      paths_[start] = words[5].substr(words[5].rfind('/') + 1);
    }
  }

  pid_t pid_;
  bool alive_ = false;
  int signal_ = 0;
  user_regs_struct registers_{};
  uint64_t stack_[4096];
  std::vector<Call> shadow_;
  ListedCode code_;
  std::map<uint64_t, std::string> paths_;
  Unwinder unwinder_{UnwindMachine::x86_64};
};

class Stepping : public testing::TestWithParam<const char*> {};

TEST_P(Stepping, FindsEveryCallerAtEveryInstruction) {
  const Words command = words_of(GetParam());
  REQUIRE(!find_program(command[0]).empty(), "needs " + command[0]);
  for (const std::string& flag : command)
    REQUIRE(!flag.starts_with("-fuse-ld=") || !find_program("ld." + flag.substr(9)).empty(),
            "needs the linker of " + flag);
  SteppedProgram program{workload("detours.c", GetParam())};
  REQUIRE(program.alive(), "needs ptrace");
  if (command.size() > 2) program.run_to_entry_point();

  size_t steps = 0;
  std::map<uint64_t, std::string> wrong;  // by instruction
  for (std::vector<UnwoundFrame> frames; program.alive(); program.step(), steps++) {
    const UnwindEnd end = program.unwind(frames);
    if (end == UnwindEnd::entry_point && frames == program.truth()) continue;
    wrong[program.truth()[0].address] =
        str_format("true:{}\nfound:{}, end {}\n", program.describe(program.truth()),
                   program.describe(frames), static_cast<int>(end));
  }
  std::string report;
  for (const auto& [address, text] : wrong) report += text;
  EXPECT_GT(steps, 5000);
  EXPECT_EQ(wrong.size(), 0) << report;
}

INSTANTIATE_TEST_SUITE_P(Builds, Stepping,
                         testing::Values("gcc -O2", "gcc -O0 -fuse-ld=gold -no-pie",
                                         "gcc -O2 -fuse-ld=mold", "clang -O2 -fuse-ld=lld",
                                         "gcc -O2 -fcf-protection -Wl,-z,ibtplt",
                                         "gcc -O2 -g -fno-asynchronous-unwind-tables",
                                         "clang -O2 -g -gdwarf64 -fno-asynchronous-unwind-tables",
                                         "gcc -O2 -static"));

// A precise sample names an instruction that ran shortly before the interrupt. IBS gives it the
// interrupt's other registers, and PEBS since Ice Lake its own. The stack is always the later one.
TEST(PreciseSamples, GiveTheStackOfEitherMomentOrNoCallers) {
  SteppedProgram program{workload("detours.c", "gcc -O2 -Wl,-z,now")};
  REQUIRE(program.alive(), "needs ptrace");
  program.run_to_entry_point();

  struct Moment {
    user_regs_struct registers;
    std::vector<UnwoundFrame> stack;
  };
  struct Tally {
    double cut = 0;
    double wrong = 0;
  } no_skid, ibs, pebs, ibs_alone;
  std::vector<Moment> moments;
  std::mt19937 random{1};
  for (std::vector<UnwoundFrame> frames; program.alive(); program.step()) {
    const Moment& now = moments.emplace_back(Moment{program.registers(), program.truth()});
    const Moment& then = moments[moments.size() - 1 - random() % std::min(moments.size(), 30UL)];
    const auto tally = [&](Tally& into, const user_regs_struct& registers,
                           std::optional<uint64_t> interrupted) {
      const UnwindEnd end = program.unwind_precise(registers, interrupted, frames);
      into.cut += end == UnwindEnd::skid;
      into.wrong += frames.size() > 1 && frames != now.stack && frames != then.stack &&
                    program.functions_of(frames) != program.functions_of(now.stack) &&
                    program.functions_of(frames) != program.functions_of(then.stack);
    };
    user_regs_struct mixed = now.registers;
    mixed.rip = then.registers.rip;
    tally(no_skid, now.registers, std::nullopt);
    tally(ibs, mixed, now.registers.rip);
    tally(pebs, then.registers, now.registers.rip);
    tally(ibs_alone, mixed, std::nullopt);
  }
  const auto samples = static_cast<double>(moments.size());
  EXPECT_EQ(no_skid.wrong, 0);
  EXPECT_LT(no_skid.cut / samples, 0.01);
  EXPECT_LT((ibs.cut + ibs.wrong) / samples, 0.01);
  // Calls that are indirect or go through the PLT can be neither confirmed nor refuted.
  EXPECT_LT((pebs.cut + pebs.wrong) / samples, 0.05);
  EXPECT_LT(ibs_alone.wrong / samples, 0.05);
}

}  // namespace
}  // namespace libprof::test

#endif
