#include <gmock/gmock.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include <libprof/record.hpp>
#include <libprof/ring_buffer.hpp>

#include "libprof/base/cursor.hpp"
#include "libprof/base/descriptor.hpp"
#include "test/support/fixtures.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

/// Each first touch of one of its pages is a sample with that page's address, of a size that does
/// not divide a ring's.
class Ring : public testing::Test {
 protected:
  static constexpr size_t page_count = 3000;

  Ring() {
    madvise(pages.bytes().data(), pages.bytes().size(), MADV_NOHUGEPAGE);
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_PAGE_FAULTS;
    attr->sample_period = 1;
    attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR;
    attr->exclude_kernel = true;
  }

  void SetUp() override { REQUIRE(open(), "this user may not open perf events"); }

  Descriptor open() {
    return Descriptor{static_cast<int>(syscall(SYS_perf_event_open, &*attr, 0, -1, -1, 0))};
  }

  /// A sanitizer's shadow memory would fault too.
  [[gnu::no_sanitize_address]] void touch(size_t from, size_t to) {
    volatile std::byte* const start = pages.bytes().data();
    for (size_t page = from; page < to; page++) start[page * page_size()] = std::byte{1};
  }

  /// Leaves `event` off, so that the faults of reading the ring are not samples.
  void touch_and_stop(const Descriptor& event, size_t from, size_t to) {
    ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
    touch(from, to);
    ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
  }

  RingBuffer::Visitor collect() {
    return [this, decoder = Decoder{attr}](Bytes bytes) {
      const Record record = decoder.decode(bytes);
      if (const auto loss = record.lost()) lost += loss->count;
      if (!record.sample()) return;
      const uint64_t offset =
          *record.sample()->address() - reinterpret_cast<uint64_t>(pages.bytes().data());
      if (offset < pages.bytes().size()) seen.push_back(offset / page_size());
    };
  }

  static std::vector<size_t> range(size_t from, size_t to) {
    std::vector<size_t> numbers;
    while (from < to) numbers.push_back(from++);
    return numbers;
  }

  Attr attr;
  MemoryMap pages{page_count * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  std::vector<size_t> seen;
  uint64_t lost = 0;
};

TEST_F(Ring, GivesEveryRecordOnceAcrossManyWraps) {
  const Descriptor event = open();
  RingBuffer ring{event.get(), {.size = 1}};
  EXPECT_EQ(ring.size(), page_size());
  for (size_t page = 0; page < page_count; page += 50) {
    touch(page, page + 50);
    ring.drain(collect());
  }
  EXPECT_EQ(seen, range(0, page_count));
  EXPECT_EQ(lost, 0);
}

TEST_F(Ring, IsReadWhileAnotherThreadFillsIt) {
  const Descriptor event = open();
  RingBuffer ring{event.get(), {.size = size_t{128} << 10}};
  std::atomic<bool> done = false;
  std::thread reader{[&, visit = collect()] {
    while (!done) ring.drain(visit);
  }};
  touch(0, page_count);
  done = true;
  reader.join();
  ring.drain(collect());
  EXPECT_EQ(seen, range(0, page_count));
}

TEST_F(Ring, WhenFullKeepsTheOldestAndCountsTheRest) {
  REQUIRE(page_size() == 4096, "a ring of one page holds all the samples");
  const Descriptor event = open();
  RingBuffer ring{event.get(), {.size = 1}};
  touch_and_stop(event, 0, page_count - 1);
  ring.drain(collect());
  const size_t kept = seen.size();
  EXPECT_EQ(seen, range(0, kept));
  touch_and_stop(event, page_count - 1, page_count);
  ring.drain(collect());
  EXPECT_NEAR(kept + lost, page_count, 20);
}

TEST_F(Ring, OverwritingKeepsTheNewestAndRepeatsNone) {
  attr->write_backward = true;
  const Descriptor event = open();
  RingBuffer ring{event.get(), {.size = 1, .overwrite = true}};
  touch_and_stop(event, 0, page_count - 10);
  ring.drain(collect());
  EXPECT_GE(seen.size(), ring.size() / 24 - 10);
  ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
  touch(page_count - 10, page_count);
  ring.drain(collect());
  EXPECT_EQ(seen, range(page_count - seen.size(), page_count));
}

TEST_F(Ring, GoesOnAfterAVisitorThrows) {
  const Descriptor event = open();
  RingBuffer ring{event.get()};
  touch(0, 100);
  const auto fail_at_50 = [&, visit = collect()](Bytes bytes) {
    visit(bytes);
    if (seen.size() == 50) throw std::runtime_error{"enough"};
  };
  EXPECT_EQ(error_of([&] { ring.drain(fail_at_50); }), "enough");
  ring.drain(collect());
  EXPECT_EQ(seen, range(0, 100));
}

TEST_F(Ring, TakesAnotherEventsRecords) {
  const Descriptor first = open();
  const Descriptor second = open();
  RingBuffer ring{first.get()};
  ring.add_event(second.get());
  touch(0, 2);
  ring.drain(collect());
  EXPECT_THAT(seen, testing::ElementsAre(0, 0, 1, 1));
}

TEST_F(Ring, ExplainsWhatCannotBeMapped) {
  attr->inherit = true;
  const Descriptor event = open();
  EXPECT_THAT(error_of([&] { RingBuffer{event.get()}; }), HasSubstr("one ring for each CPU"));
  EXPECT_THAT(error_of([&] { RingBuffer(event.get(), {.size = SIZE_MAX}); }), HasSubstr("limit"));
}

TEST_F(Ring, IsRefusedToAForkedChild) {
  const Descriptor event = open();
  RingBuffer ring{event.get()};
  const pid_t child = fork();
  if (child == 0) _exit(error_of([&] { ring.drain(collect()); }).find("fork") == std::string::npos);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace libprof::test
