#include "libprof/event/modifiers.hpp"

#include <algorithm>

#include "libprof/event/syntax.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::string_view known_letters = "ukhIGHpPSDWebRX";

struct PlainModifier {
  char letter;
  bool EventModifiers::* member;
};

constexpr PlainModifier plain_modifiers[] = {
    {'P', &EventModifiers::max_precise},    {'S', &EventModifiers::sample_read},
    {'W', &EventModifiers::weak},           {'b', &EventModifiers::bpf},
    {'R', &EventModifiers::retire_latency}, {'X', &EventModifiers::no_regroup},
};

void check(std::string_view letters) {
  for (size_t i = 0; i < letters.size(); i++) {
    if (known_letters.find(letters[i]) == std::string_view::npos)
      refuse_at(letters.substr(i), "{} is not a modifier; choose from the letters {}",
                in_quotes(letters.substr(i, 1)), known_letters);
    if (letters[i] != 'p' && letters.find(letters[i]) < i)
      refuse_at(letters.substr(i), "the modifier '{}' is given twice; remove one", letters[i]);
  }
}

}  // namespace

bool are_modifiers(std::string_view letters) {
  return letters.find_first_not_of(known_letters) == std::string_view::npos;
}

void apply_modifiers(Event::State& event, std::string_view letters, bool leader) {
  check(letters);
  const auto has = [&](char letter) { return letters.find(letter) != std::string_view::npos; };
  EventModifiers& modifiers = event.modifiers;
  const bool chooses_privilege = has('u') || has('k') || has('h');
  const bool chooses_guest = has('G') || has('H');

  for (Encoding& encoding : event.encodings) {
    perf_event_attr& attr = *encoding.attr;
    if (chooses_privilege) {
      const bool first = !modifiers.privilege_chosen;
      attr.exclude_user = (first || attr.exclude_user) && !has('u');
      attr.exclude_kernel = (first || attr.exclude_kernel) && !has('k');
      attr.exclude_hv = (first || attr.exclude_hv) && !has('h');
    }
    if (chooses_guest) {
      const bool first = !modifiers.guest_chosen;
      attr.exclude_guest = (first || attr.exclude_guest) && !has('G');
      attr.exclude_host = (first || attr.exclude_host) && !has('H');
    }
    const size_t precision = attr.precise_ip + std::count(letters.begin(), letters.end(), 'p');
    if (precision > 3)
      refuse_at(letters, "the highest precision is 'ppp', with the group's included; remove a 'p'");
    attr.precise_ip = precision;
    attr.exclude_idle |= has('I');
    attr.pinned |= leader && has('D');
    attr.exclusive |= leader && has('e');
  }
  modifiers.privilege_chosen |= chooses_privilege;
  modifiers.guest_chosen |= chooses_guest;
  for (const PlainModifier& plain : plain_modifiers) modifiers.*plain.member |= has(plain.letter);
}

std::string modifier_letters(const perf_event_attr& attr, const EventModifiers& modifiers) {
  std::string letters;
  if (modifiers.privilege_chosen) {
    if (!attr.exclude_kernel) letters += 'k';
    if (!attr.exclude_user) letters += 'u';
    if (!attr.exclude_hv) letters += 'h';
  }
  letters.append(attr.precise_ip, 'p');
  if (modifiers.guest_chosen) {
    if (!attr.exclude_host) letters += 'H';
    if (!attr.exclude_guest) letters += 'G';
  }
  if (attr.exclude_idle) letters += 'I';
  if (attr.pinned) letters += 'D';
  if (attr.exclusive) letters += 'e';
  for (const PlainModifier& plain : plain_modifiers)
    if (modifiers.*plain.member) letters += plain.letter;
  return letters;
}

}  // namespace libprof::inline v1
