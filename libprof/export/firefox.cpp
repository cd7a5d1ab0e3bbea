// The Firefox Profiler's processed format, version 49. Newer profilers upgrade it as they load it.

#include <algorithm>
#include <cmath>
#include <map>

#include "libprof/export/function_tree.hpp"
#include "libprof/export/numbering.hpp"

namespace libprof::inline v1 {
namespace {

using Sums = std::vector<const ProfileSum*>;

constexpr JsonOutput::Literal json_null{"null"};

/// In the order of ShownFunction::Kind. The grey one is the profiler's default.
constexpr std::string_view firefox_categories =
    R"([{"name":"Native","color":"yellow","subcategories":["Other"]},)"
    R"({"name":"JIT","color":"green","subcategories":["Other"]},)"
    R"({"name":"Kernel","color":"orange","subcategories":["Other"]},)"
    R"({"name":"Waiting","color":"lightblue","subcategories":["Other"]},)"
    R"({"name":"Other","color":"grey","subcategories":["Other"]}])";

/// A path and a build id.
using FirefoxLibraries = Numbering<std::pair<std::string, std::string>>;

/// The format has tables of its own for each thread.
class FirefoxThread {
 public:
  FirefoxThread(const Document& document, FirefoxLibraries& libraries, StackCopier& copier,
                const Sums& sums)
      : document_(document), libraries_(libraries), sums_(sums) {
    copier.forget();
    for (const ProfileSum* sum : sums_) {
      uint32_t root = 0;
      for (const std::string& name : document.root_frames(document.contexts[sum->context]))
        root = stacks_.push(root, number({.function = name, .kind = FrameKind::marker}));
      leaves_.push_back(copier.copy(*sum, root, [&](uint32_t parent, uint32_t index) {
        auto [frame, added] = frames_by_index_.insert(index);
        if (added) frame = number(document.frames[index]);
        return stacks_.push(parent, frame);
      }));
    }
  }

  void write(JsonOutput& json, std::string_view process_name) const {
    const SampleContext& last = document_.contexts[sums_.back()->context];
    json.key("name").value(last.comm.empty() ? document_.title : last.comm);
    json.key("processName").value(process_name);
    json.key("processType").value("default");
    json.key("isMainThread").value(last.pid == last.tid);
    json.key("pid").value(std::to_string(last.pid));
    json.key("tid").value(last.tid);
    for (const char* name : {"processStartupTime", "registerTime"}) json.key(name).value(0);
    for (const char* name : {"processShutdownTime", "unregisterTime"})
      json.key(name).value(json_null);
    json.key("pausedRanges").value(JsonOutput::Literal{"[]"});
    json.key("markers").value(JsonOutput::Literal{
        R"({"length":0,"category":[],"data":[],"name":[],"phase":[],"startTime":[],"endTime":[]})"});
    json.key("nativeSymbols")
        .value(JsonOutput::Literal{
            R"({"length":0,"address":[],"functionSize":[],"libIndex":[],"name":[]})"});
    json.key("samples").object([&] { write_samples(json); });
    json.key("stackTable").object([&] { write_stacks(json); });
    json.key("frameTable").object([&] { write_frames(json); });
    json.key("funcTable").object([&] { write_functions(json); });
    json.key("resourceTable").object([&] { write_resources(json); });
    json.key("stringArray").column(strings_.items());
  }

 private:
  // Members that may be absent are stored plus one, so that 0 means none.
  struct Function {
    uint32_t name, resource, file;
    auto operator<=>(const Function&) const = default;
  };
  struct Frame {
    uint32_t function, line, category;
    auto operator<=>(const Frame&) const = default;
  };

  uint32_t number(const ProfileFrame& frame) {
    const ShownFunction shown = ShownFunction::of(frame);
    const uint32_t resource = resources_({libraries_({shown.binary, std::string{frame.build_id}}),
                                          strings_(short_binary_name(shown.binary))});
    const uint32_t function =
        functions_({strings_(shown.name), resource,
                    frame.file.empty() ? 0 : 1 + strings_(std::string{frame.file})});
    return frames_({function, frame.line, static_cast<uint32_t>(shown.kind)});
  }

  static void write_optional(JsonOutput& json, uint32_t number, uint32_t first) {
    number ? json.value(number - 1 + first) : json.value(json_null);
  }

  template <class Items>
  static void write_constants(JsonOutput& json, const Items& items, std::string_view value,
                              std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names)
      json.key(name).column(items, [&](const auto&) { return JsonOutput::Literal{value}; });
  }

  /// The order of the samples within a slice of time is not kept: they are spread over it.
  void write_samples(JsonOutput& json) const {
    const ProfileEvent& event = document_.events[document_.event];
    const auto start_of = [&](size_t index) {
      return document_.elapsed(document_.contexts[sums_[index]->context]);
    };
    std::vector<double> times;
    for (size_t first = 0, end = 0; first < sums_.size(); first = end) {
      while (end < sums_.size() && start_of(end) == start_of(first)) end++;
      const uint64_t width =
          std::min(document_.profile.time_step(),
                   end < sums_.size() ? start_of(end) - start_of(first) : UINT64_MAX);
      for (size_t index = first; index < end; index++) {
        const uint64_t time = document_.profile.time_step()
                                  ? start_of(first) + width * (index - first) / (end - first)
                                  : index * 1'000'000;
        times.push_back(static_cast<double>(time - time % 1000) / 1e6);
      }
    }
    json.key("length").value(sums_.size());
    json.key("stack").column(leaves_, [](uint32_t node) { return node - 1; });
    json.key("time").column(times);
    // The format knows three units. Other periods become as many samples as they are worth, so the
    // total is the number of samples and the shares are those of the periods.
    const bool is_bytes = event.unit == "bytes";
    const double per_unit =
        event.is_time ? 1e6
        : is_bytes || !event.total.period || !event.total.samples
            ? 1
            : static_cast<double>(event.total.period) / static_cast<double>(event.total.samples);
    json.key("weightType").value(event.is_time ? "tracing-ms" : is_bytes ? "bytes" : "samples");
    json.key("weight").column(sums_, [&](const ProfileSum* sum) {
      return std::round(static_cast<double>(sum->weight.period) / per_unit * 1e6) / 1e6;
    });
  }

  void write_stacks(JsonOutput& json) const {
    const auto nodes = std::span{nodes_}.subspan(1);
    json.key("length").value(nodes.size());
    json.key("prefix").array(nodes,
                             [&](const StackNode& node) { write_optional(json, node.parent, 0); });
    json.key("frame").column(nodes, &StackNode::frame);
    json.key("category").column(nodes, [&](const StackNode& node) {
      return frames_.items()[node.frame].category;
    });
    write_constants(json, nodes, "0", {"subcategory"});
  }

  void write_frames(JsonOutput& json) const {
    const std::vector<Frame>& frames = frames_.items();
    json.key("length").value(frames.size());
    json.key("func").column(frames, &Frame::function);
    json.key("category").column(frames, &Frame::category);
    json.key("line").array(frames,
                           [&](const Frame& frame) { write_optional(json, frame.line, 1); });
    write_constants(json, frames, "-1", {"address"});
    write_constants(json, frames, "0", {"subcategory", "inlineDepth", "innerWindowID"});
    write_constants(json, frames, "null", {"nativeSymbol", "implementation", "column"});
  }

  void write_functions(JsonOutput& json) const {
    const std::vector<Function>& functions = functions_.items();
    json.key("length").value(functions.size());
    json.key("name").column(functions, &Function::name);
    json.key("resource").column(functions, &Function::resource);
    json.key("fileName").array(functions, [&](const Function& function) {
      write_optional(json, function.file, 0);
    });
    write_constants(json, functions, "false", {"isJS", "relevantForJS"});
    write_constants(json, functions, "null", {"lineNumber", "columnNumber"});
  }

  void write_resources(JsonOutput& json) const {
    const auto& resources = resources_.items();
    json.key("length").value(resources.size());
    json.key("lib").column(resources, [](const auto& resource) { return resource.first; });
    json.key("name").column(resources, [](const auto& resource) { return resource.second; });
    write_constants(json, resources, "1", {"type"});  // a library
    write_constants(json, resources, "null", {"host"});
  }

  const Document& document_;
  FirefoxLibraries& libraries_;
  const Sums& sums_;
  std::vector<uint32_t> leaves_;
  std::vector<StackNode> nodes_{1};
  StackInterner stacks_{nodes_};
  FlatMap<uint64_t, uint32_t> frames_by_index_;
  Numbering<Frame> frames_;
  Numbering<Function> functions_;
  Numbering<std::pair<uint32_t, uint32_t>> resources_;
  Numbering<std::string> strings_;
};

/// By pid and tid, and each in the order of time.
std::map<std::pair<int32_t, int32_t>, Sums> sums_by_thread(const Document& document) {
  const auto& contexts = document.contexts;
  Sums sums;
  for (const ProfileSum& sum : document.sums) sums.push_back(&sum);
  std::stable_sort(sums.begin(), sums.end(), [&](const auto* a, const auto* b) {
    return contexts[a->context].time < contexts[b->context].time;
  });
  std::map<std::pair<int32_t, int32_t>, Sums> threads;
  for (const ProfileSum* sum : sums)
    if (const auto& context = contexts[sum->context]; context.event == document.event)
      threads[{context.pid, context.tid}].push_back(sum);
  return threads;
}

void write_firefox_meta(JsonOutput& json, const Document& document) {
  const ProfileEvent& event = document.events[document.event];
  const uint64_t period = event.is_time
                              ? event.total.period / std::max<uint64_t>(event.total.samples, 1)
                              : event.sample_interval;
  json.key("version").value(24);
  json.key("preprocessedProfileVersion").value(49);
  json.key("product").value(document.title);
  json.key("importedFrom").value("libprof, " + event.name);
  json.key("oscpu").value("Linux " + document.profile.runs()[0].kernel);
  json.key("startTime").value(document.profile.runs()[0].time_of_day / 1'000'000);
  json.key("interval").value(period ? static_cast<double>(period) / 1e6 : 1.0);
  json.key("processType").value(0);
  json.key("stackwalk").value(1);
  for (const char* name : {"symbolicated", "usesOnlyOneStackType", "sourceCodeIsNotOnSearchfox"})
    json.key(name).value(true);
  json.key("categories").value(JsonOutput::Literal{firefox_categories});
  json.key("markerSchema").value(JsonOutput::Literal{"[]"});
}

}  // namespace

void write_firefox(ExportFile& out, const Document& document) {
  const auto threads = sums_by_thread(document);
  FirefoxLibraries libraries;
  StackCopier copier{document.profile};
  JsonOutput json{out};
  json.object([&] {
    json.key("meta").object([&] { write_firefox_meta(json, document); });
    json.key("threads").objects(threads, [&](const auto& thread) {
      // The main thread, if it has samples, mostly has the lowest id.
      const Sums& first = threads.lower_bound({thread.first.first, INT32_MIN})->second;
      FirefoxThread{document, libraries, copier, thread.second}.write(
          json, document.contexts[first.back()->context].comm);
    });
    json.key("libs").objects(libraries.items(), [&](const auto& library) {
      for (const char* name : {"name", "debugName"})
        json.key(name).value(short_binary_name(library.first));
      for (const char* name : {"path", "debugPath"}) json.key(name).value(library.first);
      json.key("codeId").value(library.second);
      json.key("breakpadId").value("");
      json.key("arch").value("");
    });
  });
  out << '\n';
}

}  // namespace libprof::inline v1
