#include "libprof/base/format.hpp"
#include "libprof/types/graph.hpp"

namespace libprof::inline v1 {
namespace {

/// C spells a type around the declared name.
struct Spelling {
  std::string before;
  std::string after;
};

Spelling spell(const TypeNode& node, TypeWalk& walk);

Spelling spell_pointer(const TypeNode& node, TypeWalk& walk) {
  Spelling text = spell(*node.target, walk);
  if (!text.after.empty() && text.after.front() != ')') {
    text.before += text.before.ends_with("(*") ? "(" : " (";
    text.after.insert(0, ")");
  } else if (node.kind == TypeKind::opaque) {
    text.before += ' ';
  }
  text.before += node.keyword;
  return text;
}

Spelling spell_qualified(const TypeNode& node, TypeWalk& walk) {
  Spelling text = spell(*node.target, walk);
  const TypeNode* inner = &*node.target;
  while (inner->kind == TypeKind::qualified || inner->kind == TypeKind::array) {
    // GCC qualifies both an array and its elements.
    if (inner->keyword == node.keyword) return text;
    inner = &*inner->target;
  }
  text.before = inner->kind == TypeKind::pointer ? str_format("{} {}", text.before, node.keyword)
                                                 : str_format("{} {}", node.keyword, text.before);
  return text;
}

std::string around(const Spelling& text, std::string_view variable) {
  const bool tight =
      variable.empty() ||
      (text.after.starts_with(')') && (text.before.ends_with('*') || text.before.ends_with('&')));
  return str_format("{}{}{}{}", text.before, tight ? "" : " ", variable, text.after);
}

Spelling spell_function(const TypeNode& node, TypeWalk& walk) {
  std::string list;
  for (const TypeMember& parameter : node.members)
    str_append(list, "{}{}", list.empty() ? "" : ", ",
               around(spell(*parameter.type, walk), parameter.name));
  if (node.is_variadic) list += list.empty() ? "..." : ", ...";
  Spelling text = spell(*node.target, walk);
  text.after.insert(0, str_format("({})", list.empty() ? "void" : list));
  return text;
}

Spelling spell(const TypeNode& node, TypeWalk& walk) {
  const TypeWalk::Level level{walk};
  walk.step(node.name.size() / 16);
  switch (node.kind) {
    case TypeKind::pointer:
    case TypeKind::reference:
      return spell_pointer(node, walk);
    case TypeKind::qualified:
      return spell_qualified(node, walk);
    case TypeKind::function:
      return spell_function(node, walk);
    case TypeKind::array: {
      Spelling text = spell(*node.target, walk);
      text.after.insert(0, node.size ? str_format("[{}]", node.size) : "[]");
      return text;
    }
    default:
      if (node.keyword.empty()) return {std::string{node.name}};
      if (node.kind == TypeKind::opaque) return spell_pointer(node, walk);
      return {str_format("{} {}", node.keyword, node.name.empty() ? "{...}" : node.name)};
  }
}

}  // namespace

std::string declare(const TypeNode& node, std::string_view variable) {
  TypeWalk walk{node};
  return around(spell(node, walk), variable);
}

Type::Type() : node_(std::shared_ptr<void>{}, &void_node()) {}

Type::Kind Type::kind() const { return node_->kind; }
std::string Type::name() const { return declare(*node_); }
std::string_view Type::identifier() const { return node_->name; }
std::string Type::declaration(std::string_view variable) const { return declare(*node_, variable); }
Type Type::target() const { return TypeAccess::type(*node_->target); }
Type Type::resolved() const { return TypeAccess::type(resolve(*node_)); }
uint64_t Type::size() const { return size_of(*node_); }
bool Type::is_signed() const { return resolve(*node_).is_signed; }
bool Type::is_variadic() const { return resolve(*node_).is_variadic; }

std::vector<Enumerator> Type::enumerators() const {
  const Type type = resolved();
  std::vector<Enumerator> all;
  for (const auto& [name, value] : type.node_->enumerators) all.push_back({name, value, type});
  return all;
}

bool Type::is_complete() const {
  const TypeNode& node = resolve(*node_);
  return node.kind != Kind::none && !node.is_declaration;
}

uint64_t Type::element_count() const {
  const TypeNode& node = resolve(*node_);
  return node.kind == Kind::array ? node.size : 0;
}

std::vector<Parameter> Type::parameters() const {
  std::vector<Parameter> parameters;
  if (const TypeNode& node = resolve(*node_); node.kind == Kind::function)
    for (const TypeMember& member : node.members)
      parameters.push_back({member.name, TypeAccess::type(*member.type)});
  return parameters;
}

}  // namespace libprof::inline v1
