// libbpf is not used here: it prints its complaints, trusts type ids, and opens split BTF only by
// path. What it would do for us is the one loop in `add_part`.

#include "libprof/types/btf.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/flat_map.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint16_t btf_magic = 0xeb9f;

// clang-format off
enum class Tag : uint8_t {
  unknown, integer, pointer, array, structure, union_type, enumeration, forward, alias,
  volatile_type, const_type, restrict_type, function, prototype, variable, section, floating,
  declaration_tag, type_tag, enumeration64,
};
// clang-format on

/// What every entry starts with.
struct Entry {
  uint32_t name;
  uint32_t info;
  uint32_t size_or_type;

  Tag tag() const { return static_cast<Tag>(info >> 24 & 0x1f); }
  uint32_t count() const { return info & 0xffff; }
  bool flag() const { return info >> 31; }
};

std::optional<size_t> bytes_after(const Entry& entry) {
  switch (entry.tag()) {
    case Tag::integer:
    case Tag::variable:
    case Tag::declaration_tag:
      return 4;
    case Tag::array:
      return 12;
    case Tag::enumeration:
    case Tag::prototype:
      return entry.count() * 8;
    case Tag::structure:
    case Tag::union_type:
    case Tag::section:
    case Tag::enumeration64:
      return entry.count() * 12;
    default:
      return entry.tag() <= Tag::enumeration64 ? std::optional<size_t>{0} : std::nullopt;
  }
}

std::optional<NameSpace> name_space_of(const Entry& entry) {
  switch (entry.tag()) {
    case Tag::integer:
    case Tag::floating:
    case Tag::alias:
      return NameSpace::plain;
    case Tag::structure:
      return NameSpace::structure;
    case Tag::union_type:
      return NameSpace::union_type;
    case Tag::forward:
      return entry.flag() ? NameSpace::union_type : NameSpace::structure;
    case Tag::enumeration:
    case Tag::enumeration64:
      return NameSpace::enumeration;
    case Tag::function:
      return NameSpace::function;
    case Tag::variable:
      return NameSpace::variable;
    default:
      return std::nullopt;
  }
}

bool is_declaration(const Entry& entry) {
  return entry.tag() == Tag::forward || (entry.tag() == Tag::enumeration && entry.count() == 0);
}

struct Sections {
  Bytes types;
  std::string_view strings;
};

Sections sections_of(const BtfImage& image) {
  Cursor header{bytes_of(image.bytes)};
  if (header.u16() != btf_magic || header.u8() != 1)
    fail(std::errc::bad_message, "{} is not little-endian BTF of version 1", image.name);
  header.skip(1);
  const uint64_t start = header.u32();
  const auto section = [&] {
    Cursor body{bytes_of(image.bytes)};
    body.skip(start + header.u32());
    const Bytes bytes = body.take(header.u32());
    if (!body.ok() || !header.ok())
      fail(std::errc::bad_message, "the BTF of {} is cut short", image.name);
    return bytes;
  };
  return {.types = section(), .strings = text_of(section())};
}

class BtfGraph : public TypeGraph {
 public:
  explicit BtfGraph(std::vector<BtfImage> images)
      : TypeGraph(images.back().name), images_(std::move(images)) {
    for (const BtfImage& image : images_) add_part(image);
  }

  std::map<uint64_t, TypeRef> variables_in(std::string_view section) {
    const std::lock_guard lock{mutex_};
    std::map<uint64_t, TypeRef> variables;
    for (uint32_t id = 1; id < entries_.size(); ++id) {
      if (entry_at(id).tag() != Tag::section || string_at(entry_at(id).name) != section) continue;
      for (Cursor rest = rest_of(id); !rest.empty(); rest.skip(4)) {
        const TypeRef type = reference(rest.u32());
        variables[rest.u32()] = type;
      }
    }
    return variables;
  }

 private:
  /// A name is sought entry by entry until an index is worth its cost.
  static constexpr unsigned searches_without_index = 4;

  void add_part(const BtfImage& image) {
    const Sections sections = sections_of(image);
    strings_.push_back(sections.strings);
    newest_part_ = entries_.size();
    entries_.reserve(entries_.size() + sections.types.size() / 24);
    for (Cursor cursor{sections.types}; !cursor.empty();) {
      entries_.push_back(cursor.position());
      const auto entry = cursor.read<Entry>();
      const auto more = bytes_after(entry);
      if (!more)
        fail(std::errc::not_supported, "the BTF of {} has the kind {}, which is newer than libprof",
             image.name, static_cast<int>(entry.tag()));
      cursor.skip(*more);
      if (!cursor.ok()) fail(std::errc::bad_message, "the BTF of {} is cut short", image.name);
      // BTF does not state the size of a pointer.
      if (entry.tag() == Tag::integer && entry.size_or_type == 4 &&
          string_at(entry.name).find("long") != std::string_view::npos)
        pointer_size_ = 4;
    }
  }

  Entry entry_at(uint32_t id) const { return Cursor{{entries_[id], sizeof(Entry)}}.read<Entry>(); }
  Cursor rest_of(uint32_t id) const {
    return Cursor{{entries_[id] + sizeof(Entry), *bytes_after(entry_at(id))}};
  }

  std::string_view strings_from(uint64_t offset) const {
    for (const std::string_view strings : strings_) {
      if (offset < strings.size()) return strings.substr(offset);
      offset -= strings.size();
    }
    return {};
  }
  /// The kernel allows 512 characters.
  std::string_view string_at(uint32_t offset) const {
    return text_before_nul(bytes_of(strings_from(offset).substr(0, 4096)));
  }

  /// Passes over the entries that only annotate or name a type.
  uint32_t real_id(uint32_t id) const {
    for (unsigned depth = 0; id != 0; ++depth) {
      if (id >= entries_.size() || depth == TypeWalk::most_depth)
        fail(std::errc::bad_message, "the BTF of {} is damaged: it has no type {}", source(), id);
      const Entry entry = entry_at(id);
      if (entry.tag() != Tag::type_tag && entry.tag() != Tag::function &&
          entry.tag() != Tag::variable)
        break;
      id = entry.size_or_type;
    }
    return id;
  }

  TypeRef reference(uint32_t id) {
    id = real_id(id);
    if (id == 0) return {};
    auto [known, added] = references_.insert(id);
    if (added) known = add_unread(id);
    return known;
  }

  /// The older encoding of a bitfield is an integer type with fewer bits than its size.
  void apply_integer_bits(TypeMember& member, uint32_t id) const {
    if (id = real_id(id); id == 0 || entry_at(id).tag() != Tag::integer) return;
    const uint32_t encoding = rest_of(id).u32();
    if ((encoding & 0xff) == entry_at(id).size_or_type * 8) return;
    member.bit_size = encoding & 0xff;
    member.bit_offset += encoding >> 16 & 0xff;
  }

  void read_members(const Entry& entry, Cursor rest, TypeDescription& type) {
    while (!rest.empty()) {
      const std::string_view name = string_at(rest.u32());
      const uint32_t id = rest.u32();
      if (entry.tag() == Tag::prototype && id == 0) {
        type.is_variadic = true;
        return;
      }
      TypeMember& member = type.members.emplace_back(TypeMember{name, reference(id)});
      if (entry.tag() == Tag::prototype) continue;
      const uint32_t place = rest.u32();
      member.bit_offset = entry.flag() ? place & 0xffffff : place;
      member.bit_size = entry.flag() ? place >> 24 : 0;
      if (!entry.flag()) apply_integer_bits(member, id);
    }
  }

  void read_enumerators(const Entry& entry, Cursor rest, TypeDescription& type) const {
    type.is_signed = entry.flag();
    while (!rest.empty()) {
      const std::string_view name = string_at(rest.u32());
      type.enumerators.push_back({name, entry.tag() == Tag::enumeration64 ? rest.read<int64_t>()
                                        : entry.flag() ? int64_t{rest.read<int32_t>()}
                                                       : int64_t{rest.u32()}});
    }
  }

  TypeDescription describe(uint64_t id) override {
    const Entry entry = entry_at(id);
    Cursor rest = rest_of(id);
    TypeDescription type{.is_declaration = is_declaration(entry), .name = string_at(entry.name)};
    const auto sized = [&](TypeKind kind, std::string_view keyword = {}) {
      type.kind = kind;
      type.keyword = keyword;
      type.size = type.is_declaration ? 0 : entry.size_or_type;
    };
    const auto derived = [&](TypeKind kind, std::string_view keyword = {}) {
      type.kind = kind;
      type.keyword = keyword;
      type.target = reference(entry.size_or_type);
    };
    switch (entry.tag()) {
      case Tag::integer: {
        const uint32_t encoding = rest.u32() >> 24;
        sized(encoding & 4 ? TypeKind::boolean : TypeKind::integer);
        type.is_signed = encoding & 1;
        break;
      }
      case Tag::floating:
        sized(TypeKind::floating);
        break;
      case Tag::pointer:
        derived(TypeKind::pointer, "*");
        type.size = pointer_size_;
        break;
      case Tag::array:
        type.kind = TypeKind::array;
        type.target = reference(rest.u32());
        rest.skip(4);
        type.size = rest.u32();
        break;
      case Tag::structure:
      case Tag::union_type:
      case Tag::forward:
        name_space_of(entry) == NameSpace::structure ? sized(TypeKind::structure, "struct")
                                                     : sized(TypeKind::union_type, "union");
        read_members(entry, rest, type);
        break;
      case Tag::enumeration:
      case Tag::enumeration64:
        sized(TypeKind::enumeration, "enum");
        read_enumerators(entry, rest, type);
        break;
      case Tag::alias:
        derived(TypeKind::alias);
        break;
      case Tag::volatile_type:
        derived(TypeKind::qualified, "volatile");
        break;
      case Tag::const_type:
        derived(TypeKind::qualified, "const");
        break;
      case Tag::restrict_type:
        derived(TypeKind::qualified, "restrict");
        break;
      case Tag::prototype:
        derived(TypeKind::function);
        read_members(entry, rest, type);
        break;
      default:
        fail(std::errc::bad_message, "the BTF of {} is damaged: {} is no type", source(), id);
    }
    return type;
  }

  static uint64_t hash_of(std::string_view name) { return std::hash<std::string_view>{}(name); }

  void build_index() {
    buckets_.resize(std::bit_ceil(entries_.size()));
    chain_.resize(entries_.size());
    for (uint32_t id = 1; id < entries_.size(); ++id)
      if (const uint32_t name = entry_at(id).name)
        chain_[id] = std::exchange(buckets_[hash_of(string_at(name)) & (buckets_.size() - 1)], id);
  }

  std::optional<TypeRef> search(NameSpace space, std::string_view name) override {
    if (name.empty()) return std::nullopt;
    uint32_t best = 0;
    const auto rank = [&](uint32_t id) {
      return std::tuple{is_declaration(entry_at(id)), id < newest_part_, id};
    };
    const auto consider = [&](uint32_t id) {
      const Entry entry = entry_at(id);
      // The name is tested before the kind, because that test nearly always fails and so predicts
      // well. A branch on the kind would often be mispredicted.
      const std::string_view text = strings_from(entry.name);
      if (text.size() <= name.size() || text[0] != name[0] || text[name.size()] != '\0') return;
      const auto actual = name_space_of(entry);
      if (actual && admits(space, *actual) && string_at(entry.name) == name &&
          (best == 0 || rank(id) < rank(best)))
        best = id;
    };
    if (++searches_ == searches_without_index) build_index();
    if (buckets_.empty())
      for (uint32_t id = 1; id < entries_.size(); ++id) consider(id);
    else
      for (uint32_t id = buckets_[hash_of(name) & (buckets_.size() - 1)]; id; id = chain_[id])
        consider(id);
    return best ? std::optional{reference(best)} : std::nullopt;
  }

  std::vector<TypeRef> list() override {
    std::vector<TypeRef> types;
    for (uint32_t id = 1; id < entries_.size(); ++id) {
      const Entry entry = entry_at(id);
      const auto space = name_space_of(entry);
      if (space && admits(NameSpace::any_type, *space) && entry.name && !is_declaration(entry))
        types.push_back(reference(id));
    }
    return types;
  }

  std::vector<BtfImage> images_;
  std::vector<std::string_view> strings_;
  std::vector<const std::byte*> entries_{nullptr};  // by id; 0 is void
  size_t newest_part_ = 0;
  uint64_t pointer_size_ = 8;
  FlatMap<uint64_t, TypeRef> references_;
  unsigned searches_ = 0;
  std::vector<uint32_t> buckets_;
  std::vector<uint32_t> chain_;
};

}  // namespace

bool looks_like_btf(Bytes start) { return Cursor{start}.u16() == btf_magic; }

bool is_split_btf(const BtfImage& image) { return !sections_of(image).strings.starts_with('\0'); }

std::map<uint64_t, TypeRef> btf_variables(TypeGraph& graph, std::string_view section) {
  auto* btf = dynamic_cast<BtfGraph*>(&graph);
  return btf ? btf->variables_in(section) : std::map<uint64_t, TypeRef>{};
}

std::shared_ptr<TypeGraph> open_btf(std::vector<BtfImage> images) {
  return std::make_shared<BtfGraph>(std::move(images));
}

}  // namespace libprof::inline v1
