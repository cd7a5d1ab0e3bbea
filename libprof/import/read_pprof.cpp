// The format is that of profile.proto in pprof's sources.

#include "libprof/base/fail.hpp"
#include "libprof/config.hpp"
#include "libprof/import/readers.hpp"

#if LIBPROF_HAVE_PPROF
#include <algorithm>
#include <map>

#include <protozero/pbf_message.hpp>

#include "libprof/base/pprof_fields.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t most_sample_types = 4096;
constexpr size_t most_labels = 256;

using protozero::pbf_wire_type;

[[noreturn]] void fail_malformed(std::string_view what) {
  fail(std::errc::bad_message, "is a damaged pprof file: {}; fetch or save it again", what);
}

/// The fields of one message. Their order is free, and the last of a single field counts.
template <class Field>
class PprofMessage {
 public:
  explicit PprofMessage(std::string_view bytes) : bytes_(bytes) {}

  /// Also for a repeated field, whether it is packed or not.
  template <class Visit>
  void numbers(Field field, Visit&& visit) const {
    for (auto message = reader(); message.next(field);) {
      if (message.wire_type() == pbf_wire_type::varint)
        visit(message.get_uint64());
      else
        for (const uint64_t number : delimited(message).get_packed_uint64()) visit(number);
    }
  }
  uint64_t number(Field field) const {
    uint64_t last = 0;
    numbers(field, [&](uint64_t value) { last = value; });
    return last;
  }
  /// Of a field of strings or of messages.
  template <class Visit>
  void parts(Field field, Visit&& visit) const {
    for (auto message = reader(); message.next(field);) {
      const protozero::data_view view = delimited(message).get_view();
      visit(std::string_view{view.data(), view.size()});
    }
  }

 private:
  protozero::pbf_message<Field> reader() const { return {bytes_.data(), bytes_.size()}; }
  /// protozero only asserts this.
  static protozero::pbf_reader& delimited(protozero::pbf_reader& message) {
    if (message.wire_type() != pbf_wire_type::length_delimited)
      fail_malformed("a field has the wrong type");
    return message;
  }

  std::string_view bytes_;
};

class PprofReader {
 public:
  PprofReader(std::string_view bytes, ProfileBuilder& builder)
      : profile_(bytes), builder_(builder), work_left_(128 * bytes.size() + (1 << 22)) {}

  void read(ProfileRun& run) {
    profile_.parts(proto::Profile::string_table,
                   [&](std::string_view string) { strings_.push_back(string); });
    read_types();
    read_locations();
    profile_.parts(proto::Profile::sample, [&](std::string_view sample) { read_sample(sample); });
    run.time_of_day = profile_.number(proto::Profile::time_nanos);
    add_warnings();
  }

 private:
  /// Where a sample has the values of one event.
  struct Column {
    size_t period = 0;
    /// Without one, each of the file's samples counts once.
    std::optional<size_t> samples{};
    uint64_t scale = 1;
    ProfileEvent event{};
  };
  struct MappedBinary {
    ProfileFrame frame;
    uint64_t start = 0;
    uint64_t file_offset = 0;
  };

  /// A small file can refer to long names and stacks over and over, and would take hours to read.
  void spend(size_t work) {
    if (work > work_left_)
      fail(std::errc::value_too_large,
           "expands to more than the limit of 128 frames and labels for each of its bytes, which "
           "no profiler's file does; fetch or save it again");
    work_left_ -= work;
  }

  std::string_view text(uint64_t index) {
    if (index >= strings_.size()) fail_malformed("it refers to a string that it lacks");
    spend(strings_[index].size() / 64);
    return strings_[index];
  }

  template <class Item>
  static const Item& by_id(const std::map<uint64_t, Item>& items, uint64_t id, const char* what) {
    const auto found = items.find(id);
    if (found == items.end()) fail_malformed(str_format("it refers to a {} that it lacks", what));
    return found->second;
  }

  Column column_of(std::string_view bytes) {
    constexpr std::pair<std::string_view, uint64_t> times[] = {
        {"microseconds", 1'000}, {"milliseconds", 1'000'000}, {"seconds", 1'000'000'000}};
    const PprofMessage<proto::ValueType> type{bytes};
    Column column{.period = type_count_++,
                  .event = {.name = std::string{text(type.number(proto::ValueType::type))},
                            .has_stacks = true,
                            .unit = to_lower(text(type.number(proto::ValueType::unit)))}};
    if (column.event.unit == "count") column.event.unit.clear();
    for (const auto& [unit, scale] : times)
      if (column.event.unit == unit) {
        column.event.unit = "nanoseconds";
        column.scale = scale;
      }
    if (column.event.unit.empty() &&
        (column.event.name == "samples" || column.event.name.ends_with("_samples")))
      column.samples = column.period;
    return column;
  }

  /// A number of samples and the value after it are one event, as "samples" and "cpu" are.
  void read_types() {
    profile_.parts(proto::Profile::sample_type, [&](std::string_view bytes) {
      if (type_count_ == most_sample_types)
        fail(std::errc::value_too_large, "has more than the limit of {} sample types; split it",
             most_sample_types);
      Column column = column_of(bytes);
      if (!columns_.empty() && columns_.back().samples == columns_.back().period &&
          !column.samples) {
        column.samples = columns_.back().samples;
        columns_.pop_back();
      }
      columns_.push_back(std::move(column));
    });
    if (columns_.empty()) fail_malformed("it has no sample types");
    // Views show a profile's first event, and pprof the default type or else the last.
    const std::string_view wanted = text(profile_.number(proto::Profile::default_sample_type));
    const auto shown =
        std::find_if(columns_.begin(), columns_.end() - 1,
                     [&](const Column& column) { return column.event.name == wanted; });
    std::rotate(columns_.begin(), shown, shown + 1);
    for (const Column& column : columns_) builder_.add_event(column.event);
  }

  MappedBinary mapping_of(const PprofMessage<proto::Mapping>& mapping) {
    MappedBinary mapped{{.binary = text(mapping.number(proto::Mapping::filename)),
                         .build_id = text(mapping.number(proto::Mapping::build_id))}};
    const std::string_view path = mapped.frame.binary;
    if (path.starts_with("[kernel") || short_binary_name(path) == "vmlinux" ||
        (path.starts_with('/') && short_binary_name(path).starts_with('['))) {
      mapped.frame.kind = FrameKind::kernel;
    } else if (path.starts_with("/tmp/perf-") && path.ends_with(".map")) {
      mapped.frame.kind = FrameKind::generated;
    } else if (path == "[off-cpu]") {
      mapped.frame.kind = FrameKind::marker;
    } else if (path.starts_with('/') || path == "[vdso]") {
      mapped.start = mapping.number(proto::Mapping::memory_start);
      mapped.file_offset = mapping.number(proto::Mapping::file_offset);
      mapped.frame.segment_offset = static_cast<uint32_t>(mapped.file_offset);
    }
    return mapped;
  }

  void read_locations() {
    std::map<uint64_t, MappedBinary> mappings{{0, {}}};
    profile_.parts(proto::Profile::mapping, [&](std::string_view bytes) {
      const PprofMessage<proto::Mapping> mapping{bytes};
      mappings[mapping.number(proto::Mapping::id)] = mapping_of(mapping);
    });
    std::map<uint64_t, std::pair<uint64_t, uint64_t>> functions{{0, {}}};  // name and file
    profile_.parts(proto::Profile::function, [&](std::string_view bytes) {
      const PprofMessage<proto::Function> function{bytes};
      const uint64_t name = function.number(proto::Function::name);
      functions[function.number(proto::Function::id)] = {
          name ? name : function.number(proto::Function::system_name),
          function.number(proto::Function::filename)};
    });

    std::vector<ProfileFrame> chain;
    profile_.parts(proto::Profile::location, [&](std::string_view bytes) {
      const PprofMessage<proto::Location> location{bytes};
      const MappedBinary& mapped =
          by_id(mappings, location.number(proto::Location::mapping_id), "mapping");
      chain.clear();
      location.parts(proto::Location::line, [&](std::string_view line_bytes) {
        if (chain.size() == most_imported_frames) fail_malformed("a location has endless lines");
        const PprofMessage<proto::Line> line{line_bytes};
        const auto [name, file] =
            by_id(functions, line.number(proto::Line::function_id), "function");
        ProfileFrame& frame = chain.emplace_back(mapped.frame);
        frame.function = text(name);
        frame.file = text(file);
        frame.line = static_cast<uint32_t>(line.number(proto::Line::line));
        frame.inlined = true;
      });
      // The last line is of the real function.
      ProfileFrame& real = chain.empty() ? chain.emplace_back(mapped.frame) : chain.back();
      real.inlined = false;
      if (const uint64_t address = location.number(proto::Location::address))
        real.address = address - mapped.start + mapped.file_offset;
      unnamed_locations_ += real.function.empty();

      std::vector<FrameHandle>& handles = locations_[location.number(proto::Location::id)];
      handles.clear();
      spend(chain.size() * ((real.binary.size() + real.build_id.size()) / 64));
      for (const ProfileFrame& frame : chain) handles.push_back(builder_.frame(frame));
    });
  }

  /// The labels "thread", "pid" and "tid" say whose sample it is, and the others become tags.
  void read_label(std::string_view bytes, SampleContext& context) {
    const PprofMessage<proto::Label> label{bytes};
    const std::string_view key = text(label.number(proto::Label::key));
    const std::string_view string = text(label.number(proto::Label::str));
    const auto number = static_cast<int64_t>(label.number(proto::Label::num));
    if (key == "thread" && !string.empty()) {
      context.comm = string;
    } else if ((key == "pid" || key == "tid") && number > 0 && number <= INT32_MAX) {
      (key == "pid" ? context.pid : context.tid) = static_cast<int32_t>(number);
    } else {
      if (tags_.size() == most_labels)
        fail(std::errc::value_too_large,
             "has a sample with more than the limit of {} labels; drop some with pprof's -taghide",
             most_labels);
      repeated_labels_ += context.find_tag(key) != nullptr;
      tags_.push_back(string.empty() ? ProfileTag{key, number} : ProfileTag{key, string});
      context.tags = tags_;
    }
  }

  void read_sample(std::string_view bytes) {
    const PprofMessage<proto::Sample> message{bytes};
    stack_.clear();
    message.numbers(proto::Sample::location_id, [&](uint64_t id) {
      const std::vector<FrameHandle>& frames = by_id(locations_, id, "location");
      stack_.insert(stack_.end(), frames.begin(), frames.end());
      if (stack_.size() > most_imported_frames)
        fail(std::errc::value_too_large,
             "has a stack of more than the limit of {} frames; cut it shorter",
             most_imported_frames);
    });
    values_.clear();
    message.numbers(proto::Sample::value, [&](uint64_t value) { values_.push_back(value); });
    if (values_.size() != type_count_) fail_malformed("a sample has not one value of each type");
    if (std::any_of(values_.begin(), values_.end(), [](uint64_t value) { return value >> 63; }))
      fail(std::errc::bad_message,
           "has negative values, as a difference has; name the two profiles themselves");

    ProfileSample sample{.stack = stack_};
    tags_.clear();
    const size_t before_labels = work_left_;
    message.parts(proto::Sample::label,
                  [&](std::string_view label) { read_label(label, sample.context); });
    const size_t work = stack_.size() + tags_.size() + (before_labels - work_left_);
    spend(work);
    for (const Column& column : columns_) {
      const uint64_t value = values_[column.period];
      sample.weight = {column.samples ? values_[*column.samples] : 0,
                       value > UINT64_MAX / column.scale ? UINT64_MAX : value * column.scale};
      if (sample.weight == Weight{}) continue;
      sample.weight.samples = std::max<uint64_t>(sample.weight.samples, 1);
      sample.context.event = static_cast<uint32_t>(&column - columns_.data());
      spend(work);
      builder_.add(sample);
    }
  }

  void add_warnings() {
    constexpr size_t most_comments = 256;
    size_t comments = 0;
    profile_.numbers(proto::Profile::comment, [&](uint64_t index) {
      if (const std::string_view comment = text(index);
          comment.starts_with(proto::warning_prefix) && comments++ < most_comments)
        builder_.add_warning(printable(comment.substr(proto::warning_prefix.size())));
    });
    if (unnamed_locations_)
      builder_.add_warning({Warning::Kind::unnamed_code,
                            str_format("{} of the file's {} addresses have no name; add them with "
                                       "'pprof -proto BINARY FILE'",
                                       unnamed_locations_, locations_.size())});
    if (repeated_labels_)
      builder_.add_warning(
          {Warning::Kind::limit_reached,
           str_format("{} labels repeat a key of their sample; only the last of each key is kept",
                      repeated_labels_),
           repeated_labels_});
  }

  PprofMessage<proto::Profile> profile_;
  ProfileBuilder& builder_;
  size_t work_left_;
  std::vector<std::string_view> strings_;
  size_t type_count_ = 0;
  std::vector<Column> columns_;  // by event
  /// By id, each with its innermost frame first.
  std::map<uint64_t, std::vector<FrameHandle>> locations_;
  size_t unnamed_locations_ = 0;
  size_t repeated_labels_ = 0;

  // Of the sample that is being read.
  std::vector<FrameHandle> stack_;
  std::vector<uint64_t> values_;
  std::vector<ProfileTag> tags_;
};

}  // namespace

bool starts_as_pprof(std::string_view head) {
  // Nearly any text parses as a protobuf message. A real profile also has small varints, which as
  // bytes are control characters that text lacks.
  if (std::none_of(head.begin(), head.end(), [](char c) { return c >= 0 && c < '\t'; }))
    return false;
  size_t fields = 0;
  try {
    for (protozero::pbf_reader message{head.data(), head.size()}; message.next(); message.skip()) {
      const bool is_list = message.tag() <= static_cast<uint32_t>(proto::Profile::string_table);
      if (message.tag() > 31 || (is_list && message.wire_type() != pbf_wire_type::length_delimited))
        return false;
      fields += is_list;
    }
  } catch (const protozero::end_of_buffer_exception&) {
    return fields > 2;
  } catch (const protozero::exception&) {
    return false;
  }
  return fields > 1;
}

void read_pprof(std::string_view bytes, ProfileBuilder& builder, ProfileRun& run) try {
  PprofReader{bytes, builder}.read(run);
} catch (const protozero::end_of_buffer_exception&) {
  fail_malformed("it ends within a field");
} catch (const protozero::exception&) {
  fail_malformed("it is no protocol buffer");
}

}  // namespace libprof::inline v1
#else
namespace libprof::inline v1 {

bool starts_as_pprof(std::string_view head) {
  return head.find('\0') != head.npos && head[0] == '\n';
}

void read_pprof(std::string_view, ProfileBuilder&, ProfileRun&) {
  fail(std::errc::not_supported,
       "is a pprof file, which this build of libprof cannot read; install libprotozero-dev and "
       "libdeflate-dev, and build again");
}

}  // namespace libprof::inline v1
#endif
