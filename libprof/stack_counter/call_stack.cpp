#include <libprof/call_stack.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/stack_counter/own_frames.hpp"
#include "libprof/unwind/own_stack.hpp"

namespace libprof::inline v1 {

CallStack CallStack::from(const void* return_address) {
  CallStack stack;
  for (size_t room = 64;; room *= 2) {
    stack.frames_.resize(room);
    const OwnWalk walk = walk_own_stack(return_address, stack.frames_);
    if (walk.end == UnwindEnd::depth_limit && room < most_stack_frames) continue;
    stack.frames_.resize(walk.frames);
    stack.whole_ = walk.end == UnwindEnd::entry_point;
    return stack;
  }
}

[[gnu::noinline]] CallStack CallStack::current() { return from(__builtin_return_address(0)); }

size_t CallStack::hash() const noexcept {
  return std::hash<std::string_view>{}(text_of(std::as_bytes(std::span{frames_})));
}

std::vector<Location> CallStack::locate(const SymbolOptions& options) const {
  std::vector<Location> locations;
  OwnFrameResolver::run({.symbols = options, .background_threads = false},
                        [&](OwnFrameResolver& resolver) {
                          for (const uint64_t frame : frames_)
                            locations.push_back(resolver.resolve(frame).locate());
                        });
  return locations;
}

std::string CallStack::to_string(const SymbolOptions& options) const {
  std::string text;
  size_t number = 0;
  for (Location& location : locate(options)) {
    if (location.source.empty()) location.source.emplace_back();
    if (!location.symbol.empty()) location.source.back().function = location.symbol;
    for (const Location::Source& call : location.source) {
      str_append(text, "#{} {}", number++,
                 call.function.empty() ? "[unknown]" : printable(call.function));
      if (call.file.empty())
        str_append(text, " in {}\n", printable(location.binary));
      else
        str_append(text, " at {}:{}\n", printable(call.file), call.line);
    }
  }
  return text;
}

}  // namespace libprof::inline v1
