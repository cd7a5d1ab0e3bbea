#include "cli/record/command.hpp"

int main(int argc, char** argv) {
  using namespace libprof::cli;
  return run_tool(argc, argv, [](const Arguments& arguments) { return record_command(arguments); });
}
