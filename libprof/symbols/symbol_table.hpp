#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "libprof/base/flat_map.hpp"
#include "libprof/symbols/binary.hpp"
#include "libprof/symbols/demangle.hpp"
#include "libprof/symbols/range_index.hpp"

namespace libprof::inline v1 {

/// Names by address, as a file has them. Whoever adds the names keeps them alive. Once finished, it
/// does not change.
class SymbolTable {
 public:
  /// Among aliases, the later one here is the better name.
  enum class Binding : uint8_t { weak, local, global };
  struct Name {
    const char* text;
    Binding binding;
    bool sized;
  };
  using Entry = RangeIndex<Name>::Range;

  void reserve(size_t more) { index_.ranges().reserve(index_.ranges().size() + more); }
  void add(uint64_t start, uint64_t size, const char* name, Binding binding = Binding::global) {
    index_.add(start, start + size, {name, binding, true});
  }
  /// A name without a size reaches to the next one, but not past `limit`.
  void add_label(uint64_t start, uint64_t limit, const char* name, Binding binding) {
    index_.add(start, limit, {name, binding, false});
  }
  /// Picks one name per address, and ends the labels.
  void finish();
  /// Shortens each label that is longer than `longest`, so that it ends at the second multiple of
  /// `alignment` after its start.
  void shorten_labels(uint64_t longest, uint64_t alignment);

  const std::vector<Entry>& entries() const { return index_.ranges(); }
  const Entry* find(uint64_t address) const { return index_.find(address); }
  /// Also finds the aliases that `finish` did not pick.
  std::optional<uint64_t> address_of(std::string_view mangled_name) const;
  /// The addresses of the names that are spelled so, mangled or not, without a version.
  std::vector<uint64_t> addresses_named(std::string_view name) const;

 private:
  RangeIndex<Name> index_;
  std::vector<Entry> aliases_;
};

/// The Symbols of one Binary, each made when it is first hit. Any thread may use it.
class SymbolPool {
 public:
  explicit SymbolPool(const SymbolOptions& options) : speller_(options) {}

  /// The table's symbol at `address`, which is `position` to the Binary's users.
  const Symbol* find(const SymbolTable& table, uint64_t address, uint64_t position);

 private:
  std::mutex mutex_;
  NameSpeller speller_;
  FlatMap<uint64_t, const Symbol*> by_entry_;
  std::deque<Symbol> symbols_;
};

}  // namespace libprof::inline v1
