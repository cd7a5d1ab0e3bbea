// A program of release 0.1.0 that reads that release's files, in the folder that it is given.

#include <iostream>
#include <map>
#include <sstream>

#include <libprof/archive.hpp>
#include <libprof/build_id_cache.hpp>
#include <libprof/recording_writer.hpp>
#include <libprof/replay.hpp>
#include <libprof/report.hpp>
#include <libprof/script.hpp>
#include <libprof/types.hpp>

namespace {

/// The samples in `first` and `second`, with their callers.
void print_stacks(const std::string& path, const libprof::SymbolOptions& symbols) {
  libprof::Recording recording{path};
  libprof::Replay replay{recording, {.symbols = symbols}};
  std::map<std::string, uint64_t> stacks;
  for (const libprof::Record& record : recording)
    replay.apply(record, [&](const libprof::ResolvedSample& sample) {
      std::string stack{sample.ip.frame->symbol()};
      if (stack == "_start") return;
      if (sample.stack.size() > 1) (stack += '<') += sample.stack[1].frame->symbol();
      stacks[stack] += sample.period;
    });
  for (const auto& [stack, count] : stacks) std::cout << stack << '=' << count << ' ';
  std::cout << "warnings=" << recording.warnings().size() << '\n';
}

void copy(const std::string& from, const std::string& to) {
  libprof::Recording recording{from};
  libprof::RecordingWriter writer{
      to, {recording.events().begin(), recording.events().end()}, recording.features()};
  for (const libprof::Record& record : recording) writer.write(record);
  writer.finish();
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  const std::string folder = std::string{argv[1]} + "/";
  const libprof::ArchiveContents archive =
      libprof::unpack_archive(folder + "archive.tar.gz", {.cache_folder = "cache"});
  const libprof::SymbolOptions symbols{.cache_folder = "cache"};
  print_stacks(archive.recording, symbols);
  for (const char* name : {"compressed", "pipe", "dwarf", "unwound", "group"})
    print_stacks(folder + name + ".data", symbols);
  copy(folder + "flat.data", "copy.data");
  print_stacks("copy.data", symbols);

  libprof::Recording calls{folder + "tracepoint.data"};
  for (const libprof::Record& record : calls)
    if (const auto sample = record.sample())
      if (const auto number = sample->field("__syscall_nr"))
        std::cout << calls.events()[0].name << ' ' << number->integer() << '\n';

  libprof::Recording flat{folder + "flat.data"};
  const libprof::Profile profile{flat, {.symbols = symbols, .filter = {.binaries = {"pages"}}}};
  libprof::write_report(std::cout, profile,
                        {.keys = {"sym"},
                         .columns = {"sample", "sym"},
                         .max_rows = 2,
                         .separator = ",",
                         .comments = false});

  libprof::Recording again{folder + "flat.data"};
  std::ostringstream script;
  libprof::write_script(script, again, {.symbols = symbols, .fields = {"comm,ip,sym"}});
  std::cout << "script names first: " << (script.str().find(" first\n") != std::string::npos)
            << '\n';

  for (const libprof::CachedBinary& binary : libprof::BuildIdCache{"cache"}.list())
    if (const auto pages = libprof::Types::of(binary.folder + "/elf").find_variable("pages"))
      std::cout << binary.name << ' ' << pages->size() << ' ' << pages->fields_at(4097).at(0).path()
                << '\n';
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
