// Samples a command and its children, and prints how the samples divide among their threads.
//
// usage: sample_command COMMAND [ARGUMENT...]

#include <iostream>
#include <map>

#include <libprof/error.hpp>
#include <libprof/sampler.hpp>

int main(int argc, char** argv) try {
  libprof::Command command{{argv + 1, argv + argc}};
  libprof::Sampler sampler{libprof::Target::command(command), {.frequency = 999}};

  std::map<int, int> samples_by_thread;
  const libprof::CommandResult result = sampler.run(command, [&](const libprof::Record& record) {
    if (const auto sample = record.sample()) samples_by_thread[sample->tid().value()]++;
  });

  for (const auto& [tid, samples] : samples_by_thread)
    std::cout << "thread " << tid << ": " << samples << " samples of " << sampler.events()[0].name
              << '\n';
  for (const std::string& warning : sampler.summary(result).warnings) std::cerr << warning << '\n';
  return result.status;
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
