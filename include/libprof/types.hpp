#pragma once

// C and C++ types from BTF or DWARF. Types, Type and Field are values that keep their source alive,
// and any number of threads may use them at once. Names are valid UTF-8, with control characters
// escaped, and the views of them last as long as any value from the same source.
//
// A type is read when it is first used, so any method may throw Error for damaged information, for
// a type that nests more than 256 deep, or for one whose walk takes over four million steps. The
// types that an Annotation gives have its stricter rule on threads.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/export.hpp>
#include <libprof/symbolizer.hpp>

namespace libprof::inline v1 {

struct Enumerator;
class Field;
class TypeGraph;
struct Parameter;
struct TypeNode;
struct ValueMember;

/// Bits of a struct that no member uses.
struct Hole {
  uint64_t bit_offset = 0;
  uint64_t bit_size = 0;
  /// Whether it is the padding after the last member.
  bool trailing = false;
};

/// Where a cache line starts, in an object that itself starts at one.
struct CacheLineBoundary {
  uint64_t offset = 0;
  /// The index in `fields()` of a member that lies on both sides.
  std::optional<size_t> split_field;
};

/// For `Type::format`.
struct ValueOptions {
  /// One member per line, instead of everything on one.
  bool indent = false;
  /// Leaves out the members whose bits are all zero, and the zeros that end an array.
  bool skip_zeros = false;
  /// Longer arrays end in "...". Strings are shown whole.
  size_t max_elements = 64;
  /// Whether a member is shown. This is how to choose among a union's members.
  std::function<bool(const ValueMember&)> show{};
  /// A member's text, such as the names of its flags, or nothing for the usual one.
  std::function<std::optional<std::string>(const ValueMember&)> spell{};
};

/// For `Type::layout`.
struct LayoutOptions {
  /// Also shows the members of members and of base classes.
  bool expand = false;
  /// In bytes; 0 shows no boundaries.
  uint64_t cache_line = 64;
};

/// One type of a program or a kernel.
class LIBPROF_API Type {
 public:
  enum class Kind {
    none,  ///< void
    boolean,
    integer,
    floating,
    enumeration,
    pointer,
    reference,
    array,
    structure,  ///< a struct or a class
    union_type,
    alias,      ///< a typedef
    qualified,  ///< const, volatile, restrict or _Atomic
    function,
    opaque,  ///< has only a name and a size, as a complex number or a pointer to member
  };

  /// void.
  Type();

  Kind kind() const;
  /// As source code spells it: "struct page", "const char*", "class std::mutex".
  std::string name() const;
  /// Its own name with its scopes and without a keyword: "page". Empty if it has none.
  std::string_view identifier() const;
  /// A declaration of `variable`, such as "int (*variable)[4]".
  std::string declaration(std::string_view variable) const;
  /// What it points to, holds, renames, qualifies or returns. Otherwise void.
  Type target() const;
  /// Without typedefs and qualifiers, and a definition in place of a forward declaration, whichever
  /// unit has it. The methods below all describe this type.
  Type resolved() const;

  /// False for void, and for what is declared but defined nowhere in this source.
  bool is_complete() const;
  /// In bytes; 0 if it is incomplete or a function.
  uint64_t size() const;
  bool is_signed() const;
  /// An array's length; 0 also for a flexible array member.
  uint64_t element_count() const;
  std::vector<Enumerator> enumerators() const;
  std::vector<Parameter> parameters() const;
  bool is_variadic() const;

  /// Its direct bases and data members, by offset.
  std::vector<Field> fields() const;
  /// By a path such as "se.load.weight" or "items[2].key", which need not mention anonymous members
  /// and base classes.
  std::optional<Field> find_field(std::string_view path) const;
  /// The same, but throws if there is none.
  Field field(std::string_view path) const;
  /// The innermost members and elements that overlap these bytes: several in a union or among
  /// bitfields, and none in a hole. Offsets past the end index a flexible array member.
  std::vector<Field> fields_at(uint64_t offset, uint64_t size = 1) const;
  /// Between and after its direct members.
  std::vector<Hole> holes() const;
  std::vector<CacheLineBoundary> cache_line_boundaries(uint64_t line_size = 64) const;

  /// Its definition with offsets, sizes, holes and cache lines.
  std::string layout(const LayoutOptions& options = {}) const;
  /// Little-endian bytes as a value, such as `{ x: 1, name: "a" }`, safe to print. Any bytes will
  /// do: pointers are not followed, and "..." stands for what they are too short for.
  std::string format(std::span<const std::byte> bytes, const ValueOptions& options = {}) const;

  /// Whether both are one entry of one source. DWARF repeats a type in each unit that uses it.
  bool operator==(const Type& other) const { return node_ == other.node_; }

 private:
  friend struct TypeAccess;
  std::shared_ptr<const TypeNode> node_;
};

/// One constant of an enum.
struct Enumerator {
  std::string_view name;
  /// Cast it to uint64_t unless the enum `is_signed`.
  int64_t value = 0;
  /// The enum that has it.
  Type type;
};

/// One parameter of a function's type.
struct Parameter {
  /// Empty if unknown.
  std::string_view name;
  Type type;
};

/// A part of an object. Its offsets count from the start of the type that was asked for it.
class LIBPROF_API Field {
 public:
  enum class Role {
    member,
    element,  ///< of an array
    base,
    /// Only a running object knows where it is: its offset and size are 0.
    virtual_base,
    vtable_pointer,
  };

  Role role() const { return role_; }
  /// Empty for an anonymous member, a base or an element.
  std::string_view name() const { return name_; }
  /// As source code would reach it: "se.load.weight", "items[2].key".
  std::string path() const;
  const Type& type() const { return type_; }
  /// The field that holds this one, which lasts as long as this does; null for a direct one.
  const Field* parent() const { return parent_.get(); }
  /// Its place in its holder's `fields()`, or in its array.
  uint64_t index() const { return index_; }

  /// The bytes that it touches.
  uint64_t offset() const { return bit_offset_ / 8; }
  uint64_t size() const { return (bit_offset_ % 8 + bit_size_ + 7) / 8; }
  uint64_t bit_offset() const { return bit_offset_; }
  uint64_t bit_size() const { return bit_size_; }
  bool is_bitfield() const { return is_bitfield_; }

  /// Its bits within the whole object's bytes, sign-extended if its type is signed. Nothing if the
  /// bytes are too short, or it has none or more than 64.
  std::optional<uint64_t> read(std::span<const std::byte> object) const;

 private:
  friend struct TypeAccess;
  Type type_;
  std::shared_ptr<const Field> parent_;
  std::string_view name_;
  uint64_t index_ = 0;
  uint64_t bit_offset_ = 0;
  uint64_t bit_size_ = 0;
  Role role_ = Role::member;
  bool is_bitfield_ = false;
};

/// What a hook of ValueOptions is asked about. It lasts for the call.
struct ValueMember {
  /// The struct or union that has the member, directly or in an anonymous member.
  const Type& owner;
  /// The owner's bytes, as far as there are any.
  std::span<const std::byte> bytes;
  /// Its offsets count from the owner's start: `field.read(bytes)` is its value.
  const Field& field;
};

/// For `Types::of`.
struct TypeOptions {
  enum class Format { any, dwarf, btf };

  /// With `any`, DWARF if the file or its debug file has it, and else BTF.
  Format format = Format::any;
  /// The BTF that a module's builds on. By default, a file named vmlinux beside it.
  std::string base_btf{};
  /// Where separate debug files are looked for.
  SymbolOptions symbols{};
};

/// The types of one program, kernel or module.
class LIBPROF_API Types {
 public:
  /// The running kernel's BTF. Throws if it has none.
  static Types kernel(const std::string& sysfs = "/sys");
  /// A loaded module's BTF, with the kernel's behind it. Throws if there is none.
  static Types kernel_module(std::string_view name, const std::string& sysfs = "/sys");
  /// An ELF file's DWARF or BTF, or a file of raw BTF. Throws if it has neither.
  static Types of(const std::string& path, const TypeOptions& options = {});

  /// By a name such as "struct page", "pid_t" or "std::pair<int, char>". Without a keyword, any
  /// kind will do. Inline and anonymous namespaces may be left out. The first definition wins, and
  /// a mere declaration is given only if there is none.
  std::optional<Type> find(std::string_view name) const;
  /// The same, but throws, with the near matches, if there is none.
  Type at(std::string_view name) const;
  /// A function's prototype, with the names of its parameters.
  std::optional<Type> find_function(std::string_view name) const;
  /// The type of a global variable. A kernel's BTF may have only the per-CPU ones.
  std::optional<Type> find_variable(std::string_view name) const;
  /// Every named struct, class, union, enum and typedef that is defined, once per name and size.
  /// This reads the whole source.
  std::vector<Type> all() const;

 private:
  friend struct TypeAccess;
  explicit Types(std::shared_ptr<TypeGraph> graph) : graph_(std::move(graph)) {}
  std::shared_ptr<TypeGraph> graph_;
};

}  // namespace libprof::inline v1
