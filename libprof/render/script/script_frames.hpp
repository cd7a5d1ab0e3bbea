#pragma once

// A script is written in two stages. The first knows samples but waits for no symbol: it leaves
// holes for their frames. The second fills them, with text that it makes once per frame.

#include <iosfwd>

#include "libprof/base/json.hpp"
#include "libprof/base/text_buffer.hpp"
#include "libprof/render/script/script_fields.hpp"
#include "libprof/replay/frames.hpp"

namespace libprof::inline v1 {

struct ScriptBatch {
  struct Hole {
    /// Where in `text` it is.
    uint32_t at;
    /// How many of `frames` go there, and with which fields.
    uint32_t count;
    FieldSet fields;
  };

  TextBuffer text;
  std::vector<Hole> holes;
  std::vector<ResolvedAddress> frames;
  /// Whether a reader is waiting for it.
  bool urgent = false;

  void add_hole(std::span<const ResolvedAddress> addresses, FieldSet fields) {
    holes.push_back(
        {static_cast<uint32_t>(text.size()), static_cast<uint32_t>(addresses.size()), fields});
    frames.insert(frames.end(), addresses.begin(), addresses.end());
  }
  bool full() const { return text.size() + frames.size() * sizeof frames[0] > 250'000; }
  void clear() {
    text.clear();
    holes.clear();
    frames.clear();
    urgent = false;
  }
};

/// " sym+0x1f (dso)", as far as `fields` ask for it.
void append_place(TextBuffer& out, const Frame& frame, FieldSet fields);
/// " (dso)" or " (dso+0x1f)".
void append_binary(TextBuffer& out, const Frame& frame, FieldSet fields);
/// The members that JSON has for the same.
void add_place(JsonWriter<TextBuffer>& json, const Frame& frame, FieldSet fields);

/// The second stage.
class FrameFiller {
 public:
  FrameFiller(std::ostream& out, const ScriptOptions& options) : out_(out), options_(options) {}

  void write(const ScriptBatch& batch);
  /// Writes what it still holds.
  void flush();

 private:
  /// One frame's text, for the address that it had last.
  struct alignas(64) FrameText {
    uint64_t address = 0;
    std::string text;
    /// Where the address is in it, once for each inlined call.
    std::vector<uint32_t> address_ends;
  };

  [[gnu::always_inline]] static inline void prefetch(const ResolvedAddress* next,
                                                     const std::vector<FrameText>& texts);
  void append_frame(const ResolvedAddress& entry, FieldSet fields, std::vector<FrameText>& texts);
  void make_text(FrameText& made, const ResolvedAddress& entry, FieldSet fields);
  void append_level(const InternedFrame& frame, const SourceFrame* source, bool inlined,
                    FieldSet fields);
  void append_json_level(const InternedFrame& frame, const SourceFrame* source, bool inlined,
                         FieldSet fields);

  std::ostream& out_;
  const ScriptOptions& options_;
  std::unordered_map<FieldSet, std::vector<FrameText>> texts_;  // by frame id
  TextBuffer pending_;
  TextBuffer scratch_;
};

}  // namespace libprof::inline v1
