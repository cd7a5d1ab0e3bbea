// Events that are named, and those that are given as a PMU's terms.

#include "libprof/event/resolve.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"
#include "libprof/event/modifiers.hpp"
#include "libprof/event/terms.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/vendor.hpp"

namespace libprof::inline v1 {
namespace {

// Gathers an event's encodings, one PMU at a time.
class Builder {
 public:
  Builder(const EventSyntax& syntax, std::string head, const PmuCatalog& pmus) : syntax_(syntax) {
    event_.name = syntax.text;
    event_.head = std::move(head);
    event_.name_ends_in_modifiers =
        syntax.terms || !syntax.modifiers.empty() || syntax.text.ends_with(':');
    if (syntax.terms) terms_ = take_common_terms(event_, *syntax.terms, pmus);
  }

  void add_attr(const Pmu& pmu, const Attr& attr) { add({attr, pmu}, terms_.for_pmu); }

  void add_named(const Pmu& pmu, const NamedEvent& named) {
    Encoding encoding = blank(pmu);
    apply_named_event(event_, encoding, named, syntax_.head, terms_.for_pmu);
    if (terms_.for_pmu.empty()) event_.generic = find_generic(named.name);
    add(std::move(encoding), terms_.for_pmu);
  }

  // Of the PMUs that a prefix or a glob means, those that refuse the terms are left out.
  void add_each(const std::vector<Pmu>& pmus) {
    event_.head_is_pmu = true;
    std::exception_ptr first_mistake;
    for (const Pmu& pmu : pmus) {
      try {
        add_terms(pmu);
      } catch (const Mistake&) {
        if (!first_mistake) first_mistake = std::current_exception();
      }
    }
    if (event_.encodings.empty()) std::rethrow_exception(first_mistake);
  }

  void set_tool(ToolEvent tool, bool is_term) {
    if (terms_.for_pmu.size() > (is_term ? 1 : 0))
      refuse_at(terms_.for_pmu.back().key, "a time takes no term {}; remove it",
                in_quotes(terms_.for_pmu.back().key));
    event_.tool = tool;
    event_.unit = "ns";
    event_.head_is_pmu = is_term;
  }

  std::span<const TermSyntax> pmu_terms() const { return terms_.for_pmu; }

  Event::State finish() {
    // On a hybrid machine, a `cpu` term may select only CPUs of the other core type, which leaves
    // this PMU's encoding with no CPU to count on.
    const auto is_idle = [&](const Encoding& encoding) {
      return terms_.cpus && encoding.cpus.empty();
    };
    std::erase_if(event_.encodings, is_idle);
    if (event_.encodings.empty() && !event_.tool)
      refuse_at(syntax_.text, "its PMU serves none of the CPUs {}; change the term 'cpu'",
                terms_.cpus->to_string());
    event_.recognise_attr();
    apply_modifiers(event_, syntax_.modifiers);
    return std::move(event_);
  }

 private:
  static Encoding blank(const Pmu& pmu) {
    Encoding encoding{{}, pmu};
    encoding.attr->type = pmu.type();
    encoding.attr->config = pmu.default_config();
    return encoding;
  }

  void add(Encoding encoding, std::span<const TermSyntax> terms) {
    const Pmu& pmu = encoding.pmu;
    apply_config_terms(encoding.attr, pmu, terms);
    if (pmu.is_hybrid() && has_extended_type(encoding.attr->type))
      encoding.attr->config |= uint64_t{pmu.type()} << 32;
    encoding.cpus = !terms_.cpus      ? pmu.cpus()
                    : pmu.is_hybrid() ? terms_.cpus->intersection(pmu.cpus())
                                      : *terms_.cpus;
    event_.encodings.push_back(std::move(encoding));
  }

  // The word that may name an event: "cycles" in pmu/cycles/ or in pmu/event=cycles/.
  static std::optional<std::string_view> event_word(const Pmu& pmu, const TermSyntax& term) {
    if (!term.value) return is_config_term(pmu, term.key) ? std::nullopt : std::optional{term.key};
    const bool is_word =
        !term.value->empty() && (term.value->front() < '0' || term.value->front() > '9');
    return is_word && equal_ignoring_case(term.key, "event") ? term.value : std::nullopt;
  }

  bool apply_word(Encoding& encoding, std::string_view word) {
    const Pmu& pmu = encoding.pmu;
    auto named = state_of(pmu).own_event(word);
    const auto code = named ? std::nullopt : find_generic(word);
    if (code &&
        (code->type == PERF_TYPE_SOFTWARE ? pmu.kind() == PmuKind::software : pmu.is_core())) {
      encoding.attr->type = code->type;
      encoding.attr->config = code->config;
      return true;
    }
    if (!named && !raw_config(word)) named = pmu.event(word);
    if (named) apply_named_event(event_, encoding, *named, word, terms_.for_pmu);
    if (named && pmu.is_core() && terms_.for_pmu.size() == 1) event_.generic = find_generic(word);
    return named.has_value();
  }

  void add_terms(const Pmu& pmu) {
    Encoding encoding = blank(pmu);
    std::vector<TermSyntax> rest;
    std::optional<std::string_view> chosen;
    for (const TermSyntax& term : terms_.for_pmu) {
      const auto word = event_word(pmu, term);
      if (!word || !apply_word(encoding, *word)) {
        rest.push_back(term);
      } else if (std::exchange(chosen, word)) {
        refuse_at(*word, "{} is a second event between one pair of slashes; give each its own",
                  in_quotes(*word));
      }
    }
    add(std::move(encoding), rest);
  }

  const EventSyntax& syntax_;
  Event::State event_;
  SortedTerms terms_;
};

struct Found {
  Pmu pmu;
  NamedEvent event;
};

// From the cheapest place to look to the dearest, and no further than the first that knows it.
std::vector<Found> find_named(std::string_view name, const PmuCatalog& pmus) {
  std::vector<Found> found;
  const auto search = [&](const std::vector<Pmu>& among, bool vendor) {
    for (const Pmu& pmu : among)
      if (auto event = vendor ? pmu.event(name) : state_of(pmu).own_event(name))
        found.push_back({pmu, std::move(*event)});
    return !found.empty();
  };
  const std::vector<Pmu> cores = pmus.cores();
  if (!search(cores, false) && !search(state_of(pmus).owners_of(name), false) &&
      !search(cores, true))
    search(pmus.all(), true);
  return found;
}

std::optional<GenericCode> code_of(std::string_view name) {
  if (const auto code = find_generic(name)) return code;
  if (const auto raw = raw_config(name)) return GenericCode{PERF_TYPE_RAW, *raw};
  return std::nullopt;
}

// As in perf, a PMU's own event wins over the generic one of the same name.
void add_on_cores(Builder& builder, Attr attr, std::string_view name, const PmuCatalog& pmus) {
  const std::vector<Pmu> cores = pmus.cores();
  if (cores.empty()) builder.add_attr(stand_in_pmu(attr->type), attr);
  const bool is_raw = attr->type == PERF_TYPE_RAW;
  for (const Pmu& core : cores) {
    if (is_raw && core.is_hybrid()) attr->type = core.type();
    if (const auto own = attr->type == PERF_TYPE_HARDWARE && !name.empty()
                             ? state_of(core).own_event(name)
                             : std::nullopt)
      builder.add_named(core, *own);
    else
      builder.add_attr(core, attr);
  }
}

bool add_as_pmu(Builder& builder, const EventSyntax& syntax, const PmuCatalog& pmus) {
  if (equal_ignoring_case(syntax.head, "tool") && !builder.pmu_terms().empty()) {
    const std::string_view word = builder.pmu_terms()[0].key;
    const auto tool = find_tool(word);
    if (!tool)
      refuse_at(word, "the tool events are duration_time, user_time and system_time, not {}",
                in_quotes(word));
    builder.set_tool(*tool, true);
    return true;
  }
  const std::vector<Pmu> matched =
      equal_ignoring_case(syntax.head, "default_core") ? pmus.cores() : pmus.match(syntax.head);
  if (!matched.empty()) builder.add_each(matched);
  return !matched.empty();
}

std::vector<std::string> known_names(const PmuCatalog& pmus, bool with_pmus) {
  std::vector<std::string> names;
  for (const auto table : {hardware_names(), software_names(), tool_names()}) {
    for (const GenericName& entry : table) {
      names.emplace_back(entry.name);
      if (entry.alias.size() > 2) names.emplace_back(entry.alias);
    }
  }
  for (const uint64_t config : cache_configs())
    names.push_back(generic_name({PERF_TYPE_HW_CACHE, config}));
  std::set<std::string> families;
  for (const Pmu& pmu : pmus.all()) {
    if (with_pmus) names.push_back(pmu.name());
    if (!families.insert(without_box_number(pmu)).second) continue;
    for (NamedEvent& event : pmu.events()) names.push_back(std::move(event.name));
  }
  return names;
}

}  // namespace

Pmu pmu_of(const Attr& attr, const PmuCatalog& pmus) {
  const bool is_generic = has_extended_type(attr->type);
  const uint32_t type = is_generic ? attr->config >> 32 : attr->type;
  if (is_generic || type == PERF_TYPE_RAW) {
    const std::vector<Pmu> cores = pmus.cores();
    for (const Pmu& core : cores)
      if (core.type() == type) return core;
    if (!cores.empty()) return cores.front();
  } else if (type >= PERF_TYPE_MAX) {
    if (auto pmu = pmus.find_type(type)) return *pmu;
  }
  return stand_in_pmu(attr->type);
}

Event::State resolve_attr(const EventSyntax& syntax, const Attr& attr, std::string head,
                          const PmuCatalog& pmus) {
  Builder builder{syntax, std::move(head), pmus};
  if (has_extended_type(attr->type) && attr->config >> 32 == 0)
    add_on_cores(builder, attr, {}, pmus);
  else
    builder.add_attr(pmu_of(attr, pmus), attr);
  return builder.finish();
}

std::optional<Event::State> resolve_name(const EventSyntax& syntax, const PmuCatalog& pmus) {
  Builder builder{syntax, std::string{syntax.head}, pmus};
  if (const auto tool = find_tool(syntax.head)) {
    builder.set_tool(*tool, false);
  } else if (const auto code = code_of(syntax.head)) {
    Attr attr;
    attr->type = code->type;
    attr->config = code->config;
    if (code->type == PERF_TYPE_SOFTWARE)
      builder.add_attr(stand_in_pmu(code->type), attr);
    else
      add_on_cores(builder, attr, syntax.head, pmus);
  } else if (!syntax.terms || !add_as_pmu(builder, syntax, pmus)) {
    const std::vector<Found> found = find_named(syntax.head, pmus);
    if (found.empty()) return std::nullopt;
    for (const Found& each : found) builder.add_named(each.pmu, each.event);
  }
  return builder.finish();
}

bool is_event_name(std::string_view name, const PmuCatalog& pmus) {
  return find_tool(name) || code_of(name) || !find_named(name, pmus).empty();
}

void refuse_unknown_name(const EventSyntax& syntax, const PmuCatalog& pmus, bool suggest) {
  const std::string_view name = syntax.head;
  if (!suggest) refuse_at(name, "unknown event {}", in_quotes(name));
  const std::string suggestion = did_you_mean(name, known_names(pmus, syntax.terms.has_value()));
  const bool is_vendor_like = name.find_first_of("._") != std::string_view::npos;
  std::string advice;
  if (syntax.terms && equal_ignoring_case(name, "cpu") && !pmus.cores().empty())
    advice = str_format(
        "\nThis machine's core PMU is named otherwise, such as '{}'; 'default_core' means any.",
        printable(pmus.cores()[0].name()));
  else if (!syntax.terms && !pmus.match(name).empty())
    advice = str_format("\nIt is a PMU: put an event or terms between slashes, as in '{}/…/'.",
                        printable(name));
  else if (pmus.cores().empty() &&
           (syntax.terms ? to_lower(name).starts_with("cpu") : is_vendor_like))
    advice = "\nThis machine shows no hardware PMU, as most virtual machines do not.";
  if (is_vendor_like && !syntax.terms) advice += "\n" + state_of(pmus).vendor->advice();
  refuse_at(name, "unknown {} {}{}{}", syntax.terms ? "PMU or event" : "event", in_quotes(name),
            suggestion.empty() ? "; `list_events` shows what there is" : suggestion, advice);
}

}  // namespace libprof::inline v1
