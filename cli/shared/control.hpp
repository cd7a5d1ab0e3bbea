#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// `--control`: another program sends lines such as "enable", and gets "ack\n\0" for each.
class Control {
 public:
  Control() = default;
  Control(const Control&) = delete;
  Control& operator=(const Control&) = delete;
  ~Control();

  /// The flag opens the channel as it is parsed. `commands` lists the tool's own, for the help.
  void declare(Options& options, const std::string& commands);

  /// To wait on. -1 without the flag, and once the other side has gone.
  int fd() const { return commands_; }

  /// Passes each command that has arrived to `obey`, which says whether it knows it, and then
  /// acknowledges it. "ping" is answered here. Never blocks.
  void serve(const std::function<bool(std::string_view)>& obey);

 private:
  void open(const std::string& description);

  int commands_ = -1;
  int acknowledgements_ = -1;
  std::string pending_;
};

}  // namespace libprof::cli
