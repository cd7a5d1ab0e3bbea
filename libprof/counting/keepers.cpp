#include "libprof/counting/keepers.hpp"

#include <mutex>
#include <vector>

#include "libprof/base/caller.hpp"
#include "libprof/base/descriptor_table.hpp"

namespace libprof::inline v1 {
namespace {

struct Keepers {
  std::mutex mutex;
  std::vector<std::weak_ptr<const Worker>> all;  // each ends with its last counters
  bool refused = false;
};

}  // namespace

std::shared_ptr<const Worker> open_on_keeper(size_t count, const std::function<void()>& open) {
  Keepers& keepers = per_process<Keepers>();
  const std::lock_guard lock{keepers.mutex};
  if (keepers.refused) return nullptr;
  const auto open_if_it_fits = [&] {
    const bool fits = DescriptorTable::of_calling_thread().can_fit(count);
    if (fits) open();
    return fits;
  };
  std::erase_if(keepers.all, [](const auto& keeper) { return keeper.expired(); });
  for (size_t newest = keepers.all.size(); newest-- > 0;)
    if (auto keeper = keepers.all[newest].lock(); keeper && keeper->run(open_if_it_fits))
      return keeper;

  auto keeper = std::make_shared<const Worker>("libprof-keeper", Worker::PrivateTable{});
  keepers.refused = !keeper->has_private_table();
  if (keepers.refused) return nullptr;
  keepers.all.push_back(keeper);
  keeper->run([&] { open(); });
  return keeper;
}

}  // namespace libprof::inline v1
