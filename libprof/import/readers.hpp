#pragma once

// Readers of other profilers' files. Each adds events and samples through the public
// ProfileBuilder. An error's message goes on from the file's name, as in "is damaged: ...".

#include <libprof/profile.hpp>

namespace libprof::inline v1 {

constexpr size_t most_imported_frames = 65'536;

// `head` is the start of a file, and may end anywhere.
bool starts_as_folded(std::string_view head);
bool starts_as_pprof(std::string_view head);

void read_folded(std::string_view text, ProfileBuilder& builder);
/// `bytes` is the protobuf message, already decompressed. `run` gets what the file says of the run.
void read_pprof(std::string_view bytes, ProfileBuilder& builder, ProfileRun& run);

}  // namespace libprof::inline v1
