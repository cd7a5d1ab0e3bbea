#pragma once

#include "libprof/symbols/jit/jit_formats.hpp"
#include "libprof/symbols/search/search.hpp"

namespace libprof::inline v1 {

/// The code that one process generated, named by its jitdump files and its perf-PID.map.
class JitBinary final : public Binary {
 public:
  JitBinary(const BinaryContext& context, int32_t pid);

  /// Notes where the process has anonymous code, which tells it from others that had its pid.
  void add_mapping(uint64_t start);
  void add_dump(std::string_view path);
  /// Reads what has been added to the files since they were last read.
  void refresh();

  const Symbol* symbol_at(uint64_t position, uint64_t time) override;
  SymbolProblem problem() override;
  std::vector<SourceFrame> source_at(uint64_t position, bool lines, uint64_t time) override;
  void prefetch_symbols() override;
  void hold() override;
  std::vector<const Symbol*> symbols_named(std::string_view name) override;
  bool keep_in(const BuildIdCache& cache) override;

 private:
  struct File {
    std::string path;  // as the process knew it
    std::string cached_name;
    std::optional<JitDumpReader> dump;
    Descriptor folder;  // as the process saw it while it lived
    Descriptor descriptor;
    uint64_t taken = 0;
    bool searched = false;
  };

  bool still_runs() const;
  void hold_folder(File& file);
  Descriptor open_copy(const File& file) const;
  void open(File& file);
  void read_more(File& file);
  void load(bool again);
  const CodeHistory::Code* find(uint64_t address, uint64_t time);
  BuildIdBytes key_for(uint64_t mapping_start) const;

  const BinaryContext& context_;
  const int32_t pid_;
  std::mutex mutex_;
  std::vector<uint64_t> mapping_starts_;  // the first few
  std::deque<File> files_;                // the map, then the dumps
  std::optional<SymbolProblem> map_problem_;
  CodeHistory mapped_;
  CodeHistory dumped_;
};

}  // namespace libprof::inline v1
