// Runs a command, and names its system calls that take longer than a millisecond.

#include <iostream>

#include <libprof/tracer.hpp>

int main(int argc, char** argv) try {
  using namespace std::chrono_literals;
  libprof::Command command{{argv + 1, argv + argc}};
  libprof::Tracer tracer{libprof::Target::command(command), {.longer_than = 1ms}};
  const libprof::CommandResult result = tracer.run(command, [](const libprof::SystemCall& call) {
    std::cout << call.name() << " took " << *call.duration() / 1us << " us\n";
    for (const libprof::SystemCallArgument& argument : call.arguments())
      std::cout << "  " << argument.name << " = " << argument.text << '\n';
  });
  for (const std::string& warning : tracer.summary().warnings) std::cerr << warning << '\n';
  return result.status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
