// The format is that of profile.proto in pprof's sources.

#include "libprof/config.hpp"

#if LIBPROF_HAVE_PPROF
#include <algorithm>

#include <protozero/pbf_builder.hpp>

#include "libprof/base/text.hpp"
#include "libprof/elf/compression.hpp"
#include "libprof/export/function_tree.hpp"
#include "libprof/export/numbering.hpp"
#include "libprof/profile/filter.hpp"
#include "libprof/profile/interning.hpp"

namespace libprof::inline v1 {
namespace {

namespace proto {

using Tag = protozero::pbf_tag_type;
enum class Profile : Tag {
  sample_type = 1,
  sample,
  mapping,
  location,
  function,
  string_table,
  time_nanos = 9,
  duration_nanos,
  period_type,
  period,
  comment,
  default_sample_type,
};
enum class ValueType : Tag { type = 1, unit };
enum class Sample : Tag { location_id = 1, value, label };
enum class Label : Tag { key = 1, str, num };
enum class Mapping : Tag {
  id = 1,
  memory_start,
  memory_limit,
  file_offset,
  filename,
  build_id,
  has_functions,
  has_filenames,
  has_line_numbers,
  has_inline_frames,
};
enum class Location : Tag { id = 1, mapping_id, address, line };
enum class Line : Tag { function_id = 1, line };
enum class Function : Tag { id = 1, name, system_name, filename };

template <class Message>
using Builder = protozero::pbf_builder<Message>;

}  // namespace proto

class PprofWriter {
 public:
  explicit PprofWriter(const Document& document) : document_(document) { text(""); }

  std::string write() && {
    write_types();
    write_samples();
    for (uint32_t index = 0; index < mappings_.size(); index++) write_mapping(index);
    for (uint64_t id = 0; const auto& [name, file] : functions_.items()) {
      proto::Builder<proto::Function> function{profile_, proto::Profile::function};
      function.add_uint64(proto::Function::id, ++id);
      function.add_int64(proto::Function::name, name);
      function.add_int64(proto::Function::filename, file);
    }
    if (!data_.runs.empty())
      profile_.add_uint64(proto::Profile::time_nanos, data_.runs[0].time_of_day);
    profile_.add_uint64(proto::Profile::duration_nanos, document_.duration());
    profile_.add_int64(proto::Profile::comment, text(document_.title));
    for (const std::string& warning : document_.warnings())
      profile_.add_int64(proto::Profile::comment, text(warning));
    // Readers in other languages than Go refuse a string that is not UTF-8.
    for (const std::string& string : strings_.items())
      profile_.add_string(proto::Profile::string_table, printable(string));
    return std::move(bytes_);
  }

 private:
  struct MappedRange {
    const ProfileData::Site* site = nullptr;
    /// What is added to its sites' positions.
    uint64_t base = 0;
    uint64_t start = UINT64_MAX;
    uint64_t limit = 0;
    bool has_lines = false;
  };

  uint32_t text(const std::string& string) { return strings_(string); }

  void write_type(proto::Profile field, const std::string& type, const std::string& unit) {
    proto::Builder<proto::ValueType> value{profile_, field};
    value.add_int64(proto::ValueType::type, text(type));
    value.add_int64(proto::ValueType::unit, text(unit));
  }

  /// Each event with samples gets two values: their number and their periods. Stores of profiles
  /// know CPU time as "samples" and "cpu", so the event that is shown first has those names.
  void write_types() {
    columns_.resize(data_.events.size());
    for (uint32_t index = 0; index < data_.events.size(); index++) {
      const ProfileEvent& event = data_.events[index];
      const bool first = index == document_.event;
      if (!first && !event.total.samples) continue;
      columns_[index] = std::exchange(column_count_, column_count_ + 2);
      const bool cpu = event.name.starts_with("cpu-clock") || event.name.starts_with("task-clock");
      const std::string name = first && cpu ? "cpu" : event.name;
      const std::string unit = event.is_time ? "nanoseconds" : "count";
      write_type(proto::Profile::sample_type, first ? "samples" : name + "_samples", "count");
      write_type(proto::Profile::sample_type, name, unit);
      if (!first) continue;
      write_type(proto::Profile::period_type, name, unit);
      profile_.add_uint64(proto::Profile::period,
                          event.total.period / std::max<uint64_t>(event.total.samples, 1));
      profile_.add_int64(proto::Profile::default_sample_type, text(name));
    }
  }

  /// pprof's samples have no times.
  std::vector<ProfileData::Cell> timeless_cells(std::vector<ProfileData::Context>& contexts) const {
    FlatMap<ProfileData::Context, uint32_t, ProfileHash> indexes;
    std::vector<ProfileData::Cell> cells;
    CellInterner sums{cells};
    for (const ProfileData::Cell* cell : shown_cells(data_)) {
      const ProfileData::Context& all = data_.contexts[cell->key.context];
      const ProfileData::Context context{
          .event = all.event, .comm = all.comm, .pid = all.pid, .tid = all.tid, .label = all.label};
      sums[{intern(context, contexts, indexes), cell->key.site, cell->key.stack}] += cell->weight;
    }
    return cells;
  }

  void write_samples() {
    std::vector<ProfileData::Context> contexts;
    const std::vector<ProfileData::Cell> cells = timeless_cells(contexts);
    number_mappings(cells);
    std::vector<uint64_t> ids;
    std::vector<uint64_t> values;
    for (const auto& [key, weight] : cells) {
      locations_of(key, ids);
      const ProfileData::Context& context = contexts[key.context];
      values.assign(column_count_, 0);
      values[columns_[context.event]] = weight.samples;
      values[columns_[context.event] + 1] = weight.period;

      proto::Builder<proto::Sample> sample{profile_, proto::Profile::sample};
      sample.add_packed_uint64(proto::Sample::location_id, ids.begin(), ids.end());
      sample.add_packed_uint64(proto::Sample::value, values.begin(), values.end());
      const auto label = [&](const char* name, proto::Label kind, int64_t value) {
        if (value <= 0) return;
        proto::Builder<proto::Label> entry{sample, proto::Sample::label};
        entry.add_int64(proto::Label::key, text(name));
        entry.add_int64(kind, value);
      };
      label("thread", proto::Label::str, text(data_.strings[context.comm]));
      label("label", proto::Label::str, text(data_.strings[context.label]));
      label("pid", proto::Label::num, context.pid);
      label("tid", proto::Label::num, context.tid);
    }
  }

  /// A location is a real function's site with those of the calls inlined there.
  void locations_of(const ProfileData::CellKey& key, std::vector<uint64_t>& ids) {
    ids.clear();
    if (!key.stack) ids.push_back(location_of({&key.site, 1}, false));
    const ProfileData::Site* callee = nullptr;
    for (uint32_t node = key.stack; node; node = data_.stacks[node].parent) {
      chain_.push_back(data_.stacks[node].frame);
      const ProfileData::Site& site = data_.sites[chain_.back()];
      if (site.inlined) continue;
      ids.push_back(location_of(chain_, callee && callee->in_kernel == site.in_kernel));
      callee = &site;
      chain_.clear();
    }
  }

  /// `chain` has the innermost first.
  uint32_t location_of(std::span<const uint32_t> chain, bool is_caller) {
    uint32_t node = chains_.push(0, is_caller);
    for (const uint32_t site : chain) node = chains_.push(node, site);
    location_ids_.resize(chain_nodes_.size());
    if (location_ids_[node]) return location_ids_[node];

    const ProfileData::Site& real = data_.sites[chain.back()];
    const uint32_t index = mapping_of(real);
    MappedRange& mapping = mappings_[index];
    // A caller's address is that of its call's last byte, as Go's runtime gives it.
    const uint64_t address =
        mapping.base + real.position + real.offset - (is_caller && real.offset);
    // Readers take a file's mapping to start where its code does, as a real one would.
    mapping.start = std::min(
        mapping.start, real.in_file ? mapping.base + uint64_t{real.segment_page} * 4096 : address);
    mapping.limit = std::max({mapping.limit, address, address + 1});
    mapping.has_lines |= real.file != 0;

    proto::Builder<proto::Location> location{profile_, proto::Profile::location};
    location.add_uint64(proto::Location::id, location_ids_[node] = ++location_count_);
    location.add_uint64(proto::Location::mapping_id, index + 1);
    location.add_uint64(proto::Location::address, address);
    for (const uint32_t number : chain) {
      const ProfileData::Site& site = data_.sites[number];
      proto::Builder<proto::Line> line{location, proto::Location::line};
      line.add_uint64(proto::Line::function_id,
                      1 + functions_({text(ShownFunction::of(data_, site).name),
                                      text(data_.strings[site.file])}));
      line.add_int64(proto::Line::line, site.line);
    }
    return location_count_;
  }

  /// Processes map a file where they like, so each file gets a range of its own here.
  uint32_t mapping_of(const ProfileData::Site& site) {
    const uint32_t index = mapping_numbers_({site.binary, site.build_id});
    if (index == mappings_.size())
      mappings_.push_back({&site, site.in_file ? uint64_t{index + 1} << 36 : 0});
    return index;
  }

  /// pprof takes the first mapping for the program's.
  void number_mappings(std::span<const ProfileData::Cell> cells) {
    std::vector<uint64_t> samples(data_.strings.size());
    for (const auto& [key, weight] : cells) samples[data_.sites[key.site].binary] += weight.samples;
    const auto rank = [&](const ProfileData::Site& site) {
      const std::string& path = data_.strings[site.binary];
      return std::pair{path.starts_with('/') && !site.in_kernel && !jit_map_process(path) &&
                           path.find(".so") == path.npos,
                       samples[site.binary]};
    };
    const auto program =
        std::max_element(data_.sites.begin(), data_.sites.end(),
                         [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    if (program != data_.sites.end()) mapping_of(*program);
  }

  void write_mapping(uint32_t index) {
    const auto& [site, base, start, limit, has_lines] = mappings_[index];
    proto::Builder<proto::Mapping> mapping{profile_, proto::Profile::mapping};
    mapping.add_uint64(proto::Mapping::id, index + 1);
    mapping.add_uint64(proto::Mapping::memory_start, start);
    mapping.add_uint64(proto::Mapping::memory_limit, std::max(start, limit));
    mapping.add_uint64(proto::Mapping::file_offset, base ? start - base : 0);
    mapping.add_int64(proto::Mapping::filename, text(data_.strings[site->binary]));
    mapping.add_int64(proto::Mapping::build_id, text(data_.strings[site->build_id]));
    mapping.add_bool(proto::Mapping::has_functions, true);
    for (const auto field : {proto::Mapping::has_filenames, proto::Mapping::has_line_numbers,
                             proto::Mapping::has_inline_frames})
      mapping.add_bool(field, has_lines);
  }

  const Document& document_;
  const ProfileData& data_ = document_.data;
  std::string bytes_;
  proto::Builder<proto::Profile> profile_{bytes_};
  Numbering<std::string> strings_;
  Numbering<std::pair<uint32_t, uint32_t>> functions_;
  Numbering<std::pair<uint32_t, uint32_t>> mapping_numbers_;
  std::vector<MappedRange> mappings_;
  std::vector<size_t> columns_;  // by event
  size_t column_count_ = 0;
  std::vector<uint32_t> chain_;
  std::vector<StackNode> chain_nodes_{1};
  StackInterner chains_{chain_nodes_};
  std::vector<uint32_t> location_ids_;  // by node of `chains_`
  uint32_t location_count_ = 0;
};

}  // namespace

void write_pprof(ExportFile& out, const Document& document) {
  out << deflate_gzip(bytes_of(PprofWriter{document}.write()));
}

}  // namespace libprof::inline v1
#endif
