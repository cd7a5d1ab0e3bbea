#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

#include "model.hpp"

namespace stand_in {
namespace {

void require(bool done, const std::string& what) {
  if (!done) throw std::system_error{errno, std::generic_category(), "cannot " + what};
}

void put(const std::string& path, const std::string& text) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    mkdir(path.substr(0, slash).c_str(), 0755);
  require(!!(std::ofstream{path} << text + "\n" << std::flush), "write " + path);
}

void enter_own_namespace() {
  if (unshare(CLONE_NEWNS) != 0) {
    const std::string user = std::to_string(geteuid()), group = std::to_string(getegid());
    require(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "make a mount namespace");
    put("/proc/self/setgroups", "deny");
    put("/proc/self/uid_map", user + " " + user + " 1");
    put("/proc/self/gid_map", group + " " + group + " 1");
  }
  require(mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "make mounts private");
}

}  // namespace

void mount_files(const Model& model) {
  const std::string devices = "/sys/devices/", links = "/sys/bus/event_source/devices/";
  const std::string settings = "/proc/sys/kernel/", copies = devices + ".copies";
  enter_own_namespace();
  umask(022);
  for (const std::string& folder : {devices, links})
    require(mount("none", folder.c_str(), "tmpfs", 0, nullptr) == 0, "mount over " + folder);

  // procfs takes no new file, so the whole folder is replaced by copies of those that matter.
  std::map<std::string, std::string> files = model.files;
  for (const char* name :
       {"perf_event_paranoid", "perf_event_max_sample_rate", "perf_event_max_stack",
        "perf_event_max_contexts_per_stack", "perf_event_mlock_kb", "perf_cpu_time_max_percent",
        "kptr_restrict", "pid_max", "osrelease", "random/boot_id"})
    if (std::string text; std::getline(std::ifstream{settings + name}, text))
      files.emplace(settings + name, text);

  for (const auto& [path, text] : files) {
    const bool in_procfs = path.starts_with(settings) || path == "/proc/cpuinfo";
    if ((!in_procfs && !path.starts_with(devices)) || path.find("/..") != std::string::npos)
      throw std::runtime_error{"a model cannot have the file " + path};
    put(in_procfs ? copies + path : path, text);
  }
  for (const Pmu& pmu : model.pmus)
    require(symlink(("../../../devices/" + pmu.name).c_str(), (links + pmu.name).c_str()) == 0,
            "link the PMU " + pmu.name);
  for (const std::string& path : {settings, std::string{"/proc/cpuinfo"}})
    if (access((copies + path).c_str(), F_OK) == 0)
      require(mount((copies + path).c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0,
              "mount over " + path);
}

}  // namespace stand_in
