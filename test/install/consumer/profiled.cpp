// Threads that share tags and regions, while the main thread takes profiles.

#include <ctime>
#include <thread>

#include <libprof/profiler.hpp>
#include <libprof/regions.hpp>

extern "C" [[gnu::noinline]] void work() {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;)
    for (int i = 0; i < 100'000; i++) asm volatile("");
}

int main() {
  libprof::Profiler profiler;
  libprof::Regions regions{"task-clock"};
  const auto serve = [&, tags = libprof::Tags{{"route", "/users"}}] {
    for (int request = 0; request < 20; request++) {
      const auto tagged = tags.apply();
      const auto label = profiler.label("request");
      const auto scope = regions.enter("request");
      work();
    }
  };
  std::thread first{serve}, second{serve};
  for (int round = 0; round < 3; round++) {
    work();
    profiler.snapshot().table();
    regions.table();
  }
  first.join();
  second.join();
  const auto table = profiler.stop().table({.keys = {"tag.route", "sym"}});
  const auto& keys = table.rows()[0].keys;
  return keys[0].text != "/users" || keys[1].text != "work" ||
         regions.table()["request"].calls != 40;
}
