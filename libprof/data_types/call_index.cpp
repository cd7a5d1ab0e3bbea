#include "libprof/data_types/call_index.hpp"

namespace libprof::inline v1 {

CallIndex::CallIndex(const CodeImage& image, const Disassembler& disassembler) {
  constexpr uint64_t most_code_size = uint64_t{64} << 20;
  for (const ElfSegment& segment : image.file().segments()) {
    if (!segment.executable || segment.file_size >= most_code_size) continue;
    const std::string code = image.read(segment.address, segment.file_size);
    disassembler.find_calls(bytes_of(code), segment.address, [&](uint64_t call, uint64_t target) {
      if (target - segment.address < segment.file_size) calls_.emplace_back(target, call);
    });
  }
  std::sort(calls_.begin(), calls_.end());
}

std::vector<uint64_t> CallIndex::callers_of(uint64_t address) const {
  std::vector<uint64_t> callers;
  for (auto each = std::lower_bound(calls_.begin(), calls_.end(), std::pair{address, uint64_t{0}});
       each != calls_.end() && each->first == address; ++each)
    callers.push_back(each->second);
  return callers;
}

}  // namespace libprof::inline v1
