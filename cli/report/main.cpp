#include "cli/report/command.hpp"

int main(int argc, char** argv) {
  using namespace libprof::cli;
  return run_tool(argc, argv, [](const Arguments& arguments) { return report_command(arguments); });
}
