#include <unistd.h>

#include <iostream>

#include <libprof/annotation.hpp>

#include "cli/shared/analysis_flags.hpp"
#include "cli/shared/terminal.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-annotate",
      .summary = "show the instructions, or the fields of types, that a recording's samples hit",
      .usage = {"[FLAGS] [SYMBOL]", "--data-type[=TYPE] [FLAGS] [SYMBOL]"},
      .description =
          "Prints each function that has samples, or only SYMBOL: its source lines and "
          "instructions, "
          "each instruction's share, and the field that it reads or writes.\n\n"
          "With --data-type it prints types instead, with each field's share, and then why the "
          "other "
          "samples have none. This takes debug information (-g), or for the kernel BTF and "
          "/proc/kcore, and works with any event. The samples of a timer land after the "
          "instruction "
          "that stalled, so their fields are those of the instruction before: an estimate.",
      .examples = {{"libprof-mem record -- ./app && libprof-annotate --data-type",
                    "show which fields cost the time"},
                   {"libprof-annotate --data-type=order --cache-lines --holes",
                    "see what to move in struct order"},
                   {"libprof-annotate parse", "show the hot instructions of parse"}}};
}

struct AnnotateFlags {
  AnalysisFlags analysis;
  AnnotationStyle style{.color = wants_color(STDOUT_FILENO)};
  DisassemblyOptions disassembly;
  std::optional<std::string> data_type;
  std::vector<std::string> symbols;
  bool skip_missing = false;
  bool quiet = false;
  bool paged = true;

  void set_percent_type(const std::string& text) {
    style.global = text.starts_with("global-");
    style.by_samples = text.ends_with("-hits");
    if (text !=
        std::string{style.global ? "global-" : "local-"} + (style.by_samples ? "hits" : "period"))
      refuse_value("write local-period, local-hits, global-period or global-hits");
  }

  void declare(Options& options) {
    using Value = AnnotationStyle::Value;
    options.add("data-type", Option::Value::attached, "TYPE",
                "show types in place of code: all, or TYPE, also where it is a member of another",
                [this](const auto& name) { data_type = name.value_or(""); });
    options.add(
        "cache-lines", Option::Value::attached, "BYTES", "mark a type's cache lines (of 64 bytes)",
        [this](const auto& size) { style.cache_line = to_integer(size.value_or("64"), 1, 65536); });
    options.flag("holes", "show a type's holes and padding", style.holes);
    options.flag("expand", "show the members of members also where they have no samples",
                 style.expand);
    options.value(",s", "SYMBOL", "only this function",
                  [this](const std::string& name) { symbols.push_back(name); });
    options.flag("show-nr-samples,n", "show samples in place of percentages",
                 [this] { style.value = Value::samples; });
    options.flag("show-total-period", "show summed periods in place of percentages",
                 [this] { style.value = Value::period; });
    options.value(
        "percent-type", "local|global-period|hits",
        "take percentages of the function or type, or of all; and of periods, or of samples "
        "(local-period)",
        [this](const std::string& text) { set_percent_type(text); });
    options.value("percent-limit", "PERCENT", "hide the functions or types below this",
                  style.percent_limit);
    options.flag("source", "show source lines (the default)", style.source);
    options.flag("no-source", "show only instructions", style.source, false);
    options.value("prefix", "FOLDER", "put this before the paths of source files",
                  style.source_prefix);
    options.value("prefix-strip", "N", "first take N folders from them", style.source_strip);
    options.flag("full-paths,P", "do not shorten paths", style.full_paths);
    options.flag("asm-raw", "show each instruction's bytes", style.raw_bytes);
    options.value("disassembler-style,M", "att|intel", "the syntax of x86-64 (att)",
                  [this](const std::string& text) {
                    if (text != "att" && text != "intel") refuse_value("write att or intel");
                    disassembly.intel_syntax = text == "intel";
                  });
    options.flag("skip-missing", "leave out the functions whose code cannot be read", skip_missing);
    options.flag("stdio", "print text (the default)", [] {});
    options.flag("group", "put all events side by side, as is always the case", [] {});
    options.flag("skip-empty", "leave out events without samples, as is always the case", [] {});
    options.flag("code-with-type", "show the field beside each access, as is always the case",
                 [] {});
    options.flag("type-stat", "count what has no type by reason, as is always the case", [] {});
    options.flag("quiet,q", "print no warnings", quiet);
    add_terminal_flags(options, style.color, paged);
    analysis.input.add_flags(options);
    analysis.declare_samples(options);
  }
};

Annotation read_annotation(Recording& recording, const AnnotateFlags& flags) {
  Progress progress{"Reading samples"};
  AnnotationOptions options{.progress = [&](double done) { progress.update(done); }};
  flags.analysis.apply(options, recording);
  for (const std::string& symbol : flags.symbols) options.filter.symbols.push_back(symbol);
  return Annotation{recording, options};
}

/// Returns what to tell the user, if it found nothing to show.
std::string show(Annotation& annotation, AnnotateFlags& flags) {
  if (flags.data_type) {
    const DataTypeProfile profile = annotation.data_types(*flags.data_type);
    if (profile.types.empty() && !flags.data_type->empty())
      return "no sample is known to touch a type named '" + *flags.data_type +
             "'; libprof-report --sort type lists the types that have samples";
    const Pager pager{flags.paged};
    write_data_types(std::cout, profile, annotation.events(), flags.style);
    return "";
  }
  flags.disassembly.min_share = flags.style.percent_limit / 100;
  const std::vector<AnnotatedFunction> functions = annotation.functions(flags.disassembly);
  if (functions.empty()) return "no function that has a name has enough samples to be shown";
  const Pager pager{flags.paged};
  for (const AnnotatedFunction& function : functions)
    if (std::cout && (function.problem.empty() || !flags.skip_missing))
      write_disassembly(std::cout, function, annotation.events(), flags.style);
  return "";
}

int annotate(const Arguments& arguments) {
  AnnotateFlags flags;
  Options options{manual()};
  flags.declare(options);
  // Flags may follow the symbol too.
  if (const Arguments words = options.parse(arguments); !words.empty()) {
    flags.symbols.push_back(words[0]);
    options.parse_flags_only({words.begin() + 1, words.end()});
  }

  Recording recording = flags.analysis.input.open();
  Annotation annotation = read_annotation(recording, flags);
  std::string failure;
  if (!annotation.events().empty())
    failure = show(annotation, flags);
  else if (flags.symbols.empty())
    failure = recording.name() + " has no samples to show; record for longer, or widen the filters";
  else
    failure = recording.name() + " has no samples in '" + flags.symbols[0] +
              "'; libprof-report lists the functions that have some";
  if (!flags.quiet) {
    print_warnings(recording);
    for (const std::string& warning : annotation.warnings()) warn(warning);
  }
  if (!failure.empty()) warn(failure);
  return failure.empty() ? 0 : 1;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) {
  return libprof::cli::run_tool(argc, argv, libprof::cli::annotate);
}
