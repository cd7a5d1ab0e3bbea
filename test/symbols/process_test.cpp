#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "libprof/symbols/binary_store.hpp"
#include "test/symbols/built_program.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

uint64_t number_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

class ProcessNames : public BuiltProgram {};

TEST_F(ProcessNames, OfTheProgramItsLibrariesAndTheVdso) {
  const Symbolizer self = Symbolizer::of_process(0, options);
  const Location own = self.locate_symbol(reinterpret_cast<uintptr_t>(&number_of) + 1);
  EXPECT_EQ(own.symbol, "libprof::test::(anonymous namespace)::number_of(void const*)");
  EXPECT_EQ(own.symbol_offset, 1);
  const Location library = self.locate_symbol(number_of(dlsym(RTLD_DEFAULT, "getsubopt")));
  EXPECT_EQ(library.symbol, "getsubopt");
  EXPECT_THAT(library.binary, HasSubstr("/libc"));
  EXPECT_EQ(reason_of(self.locate(16)), UnnamedReason::no_mapping);

  void* const vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
  REQUIRE(vdso, "needs a vdso");
  const void* function = dlsym(vdso, "__vdso_clock_getres");
  if (!function) function = dlsym(vdso, "__kernel_clock_getres");
  EXPECT_THAT(self.locate(number_of(function)).symbol, testing::EndsWith("_clock_getres"));
  EXPECT_EQ(self.locate(number_of(function)).binary, "[vdso]");
}

TEST_F(ProcessNames, OfAVdsoThatARecordingDoesNotIdentify) {
  const auto problem = [&](const std::string& release) {
    BinaryStore store{options, {.kernel_release = release}};
    const MmapRecord mapping{.start = uint64_t{1} << 40, .length = 8192, .path = "[vdso]"};
    return store.user_binary(mapping).problem().message;
  };
  EXPECT_THAT(problem(""), HasSubstr("lacks the identity of [vdso]"));
  EXPECT_THAT(problem("2.6.32"), HasSubstr("another kernel's"));
}

TEST_F(ProcessNames, OfALibraryThatIsLoadedLaterByManyThreads) {
  build("gcc -O2 -g -shared -fPIC $SOURCE -o program");
  Symbolizer self = Symbolizer::of_process(0, options);
  void* const library = dlopen((folder / "program").c_str(), RTLD_NOW);
  ASSERT_TRUE(library) << dlerror();
  const uint64_t address =
      number_of(dlsym(library, "calls_out")) - address_of("calls_out") + marked;
  EXPECT_NE(self.locate_symbol(address).symbol, outer);
  self.refresh();
  std::vector<std::thread> threads;
  for (int count = 0; count < 4; count++)
    threads.emplace_back([&] { EXPECT_THAT(chain_of(self.locate(address)), is_marked_chain()); });
  for (std::thread& thread : threads) thread.join();
  dlclose(library);
}

TEST_F(ProcessNames, OfAProgramThatWasReplaced) {
  shell("gcc -O2 -no-pie -o program " + source_path("test/workloads/shares.c"));
  const uint64_t heavy = address_of(" heavy");
  const Process process{{folder / "program", "1000000"}};
  ASSERT_TRUE(eventually([&] {
    return contents_of(str_format("/proc/{}/maps", process.pid())).find(folder / "program") !=
               std::string::npos &&
           contents_of(str_format("/proc/{}/maps", process.pid())).find("libc") !=
               std::string::npos;
  }));
  shell("rm program; gcc -O2 -no-pie $SOURCE -o program");
  EXPECT_EQ(Symbolizer::of_process(process.pid(), options).locate(heavy).symbol, "heavy");
}

TEST_F(ProcessNames, OfGeneratedCodeAsItIsDescribed) {
  const MemoryMap code{4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS};
  const uint64_t start = number_of(code.bytes().data());
  const std::string map = str_format("/tmp/perf-{}.map", getpid());
  REQUIRE(!exists(map), "another process left " + map);
  Symbolizer self = Symbolizer::of_process(0, options);
  EXPECT_EQ(reason_of(self.locate(start)), UnnamedReason::no_jit_map);
  std::ofstream{map} << std::hex << start << " 10 half a li";
  EXPECT_EQ(self.locate(start).symbol, "");
  std::ofstream{map, std::ios::app} << "ne\n";
  EXPECT_EQ(self.locate(start).symbol, "half a line");
  std::ofstream{map, std::ios::app} << std::hex << start << " 10 recompiled\n";
  self.refresh();
  EXPECT_EQ(self.locate(start).symbol, "recompiled");

  const MmapRecord mapping{.pid = getpid(), .start = start, .path = "//anon"};
  const auto recorded_name = [&](const MmapRecord& recorded, uint64_t address) {
    BinaryStore store{options, {.ended_at = 1}};
    Binary& binary = store.user_binary(recorded);
    const Symbol* symbol = binary.symbol_at(address);
    return symbol ? std::string{symbol->name} : binary.problem().message;
  };
  EXPECT_EQ(recorded_name(mapping, start), "recompiled");
  EXPECT_THAT(recorded_name({.pid = getpid(), .start = 4096, .path = "//anon"}, start),
              HasSubstr("perhaps by another process"));

  BinaryStore{options, {.live = true}}.user_binary(mapping).keep_in(BuildIdCache{folder / "cache"});
  std::ofstream{map, std::ios::app} << std::hex << start << " 20 after the recording\n";
  EXPECT_EQ(recorded_name(mapping, start), "recompiled");
  EXPECT_EQ(recorded_name(mapping, start + 16), "after the recording");
  std::ofstream{map} << std::hex << start << " 10 written anew, as by jcmd\n";
  EXPECT_EQ(recorded_name(mapping, start), "written anew, as by jcmd");
  unlink(map.c_str());
}

TEST_F(ProcessNames, AreRefusedWithTheCause) {
  EXPECT_THAT(error_of([] { Symbolizer::of_process(INT32_MAX); }), HasSubstr("no running process"));
  REQUIRE(geteuid() == 0, "needs two users");
  const int parent = getpid();
  as_nobody([&] {
    EXPECT_THAT(error_of([&] { Symbolizer::of_process(parent); }), HasSubstr("run as its user"));
  });
}

/// The program as a recording knows it, after its process has gone.
class RecordedFile : public BuiltProgram {
 protected:
  void SetUp() override {
    build("gcc -O2 -g $SOURCE -o program");
    const auto elf = ElfFile::open(path);
    id.assign(elf->build_id().begin(), elf->build_id().end());
    position_ = *elf->offset_of(marked);
    const auto page = static_cast<uint64_t>(getpagesize());
    for (const ElfSegment& code : elf->segments())
      if (code.executable)
        mapping = {.pid = INT32_MAX,
                   .length = (code.offset % page + code.file_size + page - 1) / page * page,
                   .file_offset = code.offset / page * page,
                   .path = path,
                   .build_id = id,
                   .inode = elf->file()->status().st_ino};
  }

  /// Nothing if it has the right name.
  std::optional<UnnamedReason> problem(const RecordingOrigin& origin = {}) const {
    BinaryStore store{options, origin};
    Binary& binary = store.user_binary(mapping);
    const Symbol* symbol = binary.symbol_at(position_);
    if (!symbol) return binary.problem().reason;
    EXPECT_EQ(symbol->name, outer);
    return std::nullopt;
  }

  const std::string path = folder / "program";
  BuildIdBytes id;
  MmapRecord mapping;

 private:
  uint64_t position_ = 0;
};

TEST_F(RecordedFile, IsCheckedByItsBuildId) {
  EXPECT_EQ(problem(), std::nullopt);
  shell("mv program original");
  EXPECT_EQ(problem(), UnnamedReason::missing);
  shell("mkfifo program");
  EXPECT_EQ(problem(), UnnamedReason::malformed);
  shell("rm program; gcc -O2 -Douter=other $SOURCE -o program");
  EXPECT_EQ(problem(), UnnamedReason::mismatched);
  BuildIdCache{folder / "cache"}.add(folder / "original");
  EXPECT_EQ(problem(), std::nullopt);
}

TEST_F(RecordedFile, IsCheckedByItsInodeAndTimeWithoutOne) {
  mapping.build_id = {};
  EXPECT_EQ(problem({.ended_at = INT64_MAX}), std::nullopt);
  EXPECT_EQ(problem({.ended_at = 1}), UnnamedReason::mismatched);
  shell("cp program copy; mv copy program");
  EXPECT_EQ(problem({.ended_at = INT64_MAX}), UnnamedReason::mismatched);
}

TEST_F(RecordedFile, IsFoundUnderSymfs) {
  shell("mkdir -p root$PWD; mv program root$PWD");
  options.symfs = folder / "root";
  EXPECT_EQ(problem(), std::nullopt);
  options.symfs = folder / "absent";
  EXPECT_THAT(error_of([&] { problem(); }), HasSubstr("as the symfs folder"));
}

TEST_F(RecordedFile, IsNamedByItsDebugFileAlone) {
  shell("objcopy --only-keep-debug program program.debug; rm program");
  BuildIdCache{folder / "cache"}.add(folder / "program.debug");
  EXPECT_EQ(problem(), std::nullopt);
}

}  // namespace
}  // namespace libprof::test
