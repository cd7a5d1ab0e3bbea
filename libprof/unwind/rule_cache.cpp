#include "libprof/unwind/rule_cache.hpp"

#include <algorithm>

namespace libprof::inline v1 {
namespace {

constexpr size_t most_call_matches = 1 << 18;

bool fits(int64_t offset) { return offset == static_cast<int32_t>(offset); }

UnwindRule::Kind kind_of(UnwindTable::CodeKind code) {
  switch (code) {
    case UnwindTable::CodeKind::stub:
      return UnwindRule::stub;
    case UnwindTable::CodeKind::entry_point:
      return UnwindRule::maybe_entry_point;
    case UnwindTable::CodeKind::signal_return:
      return UnwindRule::signal_return;
    default:
      return UnwindRule::unknown;
  }
}

}  // namespace

UnwindRule RuleCache::add_rule(const UnwindTable& table, uint64_t position) {
  const auto found = table.row(position, architecture_.elf_machine);
  const UnwindRule made =
      found ? reduce(*found) : UnwindRule{.kind = kind_of(table.classify(position))};
  return rules_[key_of(&table, position)] = made;
}

bool RuleCache::follows_call(const UnwindTable& table, uint64_t position) {
  auto [follows, is_new] = calls_.insert(key_of(&table, position));
  if (is_new) follows = libprof::follows_call({&table, position});
  return follows;
}

CallMatch RuleCache::match_call(const CodePosition& return_address, const CodePosition& callee) {
  // Pairs of addresses are far more than addresses.
  if (matches_.size() == most_call_matches) matches_.clear();
  auto [match, is_new] =
      matches_.insert({WordHash{}(key_of(return_address.table, return_address.position)),
                       WordHash{}(key_of(callee.table, callee.position))});
  if (is_new) match = libprof::match_call(return_address, callee);
  return match;
}

bool RuleCache::is_simple(const FrameRow& row) const {
  const RegisterRule& cfa = row.cfa;
  return !row.is_signal_frame && row.return_column == architecture_.return_column &&
         cfa.kind == RegisterRule::is_register && fits(cfa.offset) &&
         (cfa.base == architecture_.sp || cfa.base == architecture_.fp) &&
         row.registers[architecture_.sp].kind != RegisterRule::at_cfa &&
         std::all_of(row.registers.begin(), row.registers.end(), [](const RegisterRule& rule) {
           return rule.kind == RegisterRule::unchanged || rule.kind == RegisterRule::undefined ||
                  (rule.kind == RegisterRule::at_cfa && rule.offset != 0 && fits(rule.offset));
         });
}

UnwindRule RuleCache::reduce(const FrameRow& row) {
  if (row.registers[row.return_column].kind == RegisterRule::undefined)
    return {.kind = UnwindRule::outermost};
  if (!is_simple(row)) {
    rows_.push_back(row);
    return {.index = static_cast<uint32_t>(rows_.size() - 1), .kind = UnwindRule::general};
  }
  UnwindRule reduced{
      .cfa_offset = static_cast<int32_t>(row.cfa.offset),
      .index = static_cast<uint32_t>(saved_.size()),
      .kind = row.cfa.base == architecture_.sp ? UnwindRule::from_sp : UnwindRule::from_fp};
  for (unsigned number = 0; number < unwind_register_count; number++) {
    if (row.registers[number].kind != RegisterRule::at_cfa) continue;
    const auto offset = static_cast<int32_t>(row.registers[number].offset);
    if (number == row.return_column)
      reduced.return_offset = offset;
    else if (number == architecture_.fp)
      reduced.fp_offset = offset;
    else
      saved_.push_back({offset, number});
  }
  saved_.push_back({});
  return reduced;
}

}  // namespace libprof::inline v1
