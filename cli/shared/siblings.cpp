#include "cli/shared/siblings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

namespace libprof::cli {

std::string path_of_tool(const std::string& name) {
  std::string self(PATH_MAX, '\0');
  self.resize(std::max<ssize_t>(readlink("/proc/self/exe", self.data(), self.size()), 0));
  return self.substr(0, self.rfind('/') + 1) + "libprof-" + name;
}

void become_tool(const std::string& name, Arguments arguments) {
  arguments.insert(arguments.begin(), path_of_tool(name));
  std::vector<char*> pointers;
  for (std::string& word : arguments) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers[0], pointers.data());
  throw std::runtime_error("cannot run " + arguments[0] + ": " + std::strerror(errno) +
                           "; install libprof again");
}

}  // namespace libprof::cli
