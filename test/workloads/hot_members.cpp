// Data-type profiles of C++ with known answers. In each mode, two kinds of object miss the cache
// equally on every visit, and the field `often` is read three times as often as `seldom`.
//
// usage: hot_members inheritance|templates|vectors|maps [ROUNDS]
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace shop {

constexpr size_t count = size_t{1} << 19;
constexpr long steps = 20'000;

size_t successor(size_t node) { return (node * 1664525 + 1013904223) % count; }

struct Often {
  uintptr_t often;
  uintptr_t& link() { return often; }
};
struct Seldom {
  uintptr_t seldom;
  uintptr_t& link() { return seldom; }
};

struct Named {
  virtual ~Named() = default;
  char name[72];
};

template <class Link>
struct Item : Named, Link {
  char note[40];
};

struct Walker {
  virtual ~Walker() = default;
  virtual void walk(long left) = 0;
};

/// Through a base class that is not the first, and a reference to it.
template <class Link>
class Inheriting final : public Walker {
 public:
  Inheriting() : items_(new Item<Link>[count]) {
    for (size_t node = 0; node < count; node++) items_[node].link() = successor(node);
  }
  void walk(long left) override {
    while (left--) at_ = follow(items_[at_]);
  }

 private:
  static size_t follow(Link& base) { return base.link(); }

  std::unique_ptr<Item<Link>[]> items_;
  size_t at_ = 0;
};

struct Order {
  char note[120];
  Order* often;
};
struct Account {
  Account* seldom;
  char note[120];
};

template <class Node, Node* Node::* Next>
class Ring final : public Walker {
 public:
  Ring() : nodes_(new Node[count]), at_(nodes_.get()) {
    for (size_t node = 0; node < count; node++) nodes_[node].*Next = &nodes_[successor(node)];
  }
  void walk(long left) override {
    for (; left > 0; left--) at_ = at_->*Next;
  }

 private:
  std::unique_ptr<Node[]> nodes_;
  Node* at_;
};

template <class Link>
class Shelf final : public Walker {
 public:
  Shelf() : slots_(count) {
    for (size_t node = 0; node < count; node++) slots_[node].link() = successor(node);
  }
  void walk(long left) override {
    while (left--) at_ = slots_.at(at_).link();
  }

 private:
  struct Slot : Link {
    char note[112];
  };

  std::vector<Slot> slots_;
  size_t at_ = 0;
};

struct Stock {
  char note[80];
  std::map<size_t, Stock>::iterator often;
};
struct Price {
  char note[80];
  std::map<size_t, Price>::iterator seldom;
};

template <class Value, typename std::map<size_t, Value>::iterator Value::* Next>
class Index final : public Walker {
 public:
  Index() {
    std::vector<typename std::map<size_t, Value>::iterator> places;
    for (size_t key = 0; key < count; key++) places.push_back(map_.try_emplace(map_.end(), key));
    for (size_t key = 0; key < count; key++) places[key]->second.*Next = places[successor(key)];
    at_ = places[0];
  }
  void walk(long left) override {
    while (left--) at_ = at_->second.*Next;
  }

 private:
  std::map<size_t, Value> map_;
  typename std::map<size_t, Value>::iterator at_;
};

__attribute__((noinline)) void measure(Walker& often, Walker& seldom, int rounds) {
  while (rounds--) {
    often.walk(3 * steps);
    seldom.walk(steps);
  }
}

template <class First, class Second>
int run(int rounds) {
  measure(*new First, *new Second, rounds);
  return 0;
}

}  // namespace shop

int main(int argc, char** argv) {
  using namespace shop;
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const int rounds = argc > 2 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 200;
  if (mode == "inheritance") return run<Inheriting<Often>, Inheriting<Seldom>>(rounds);
  if (mode == "templates")
    return run<Ring<Order, &Order::often>, Ring<Account, &Account::seldom>>(rounds);
  if (mode == "vectors") return run<Shelf<Often>, Shelf<Seldom>>(rounds);
  if (mode == "maps") return run<Index<Stock, &Stock::often>, Index<Price, &Price::seldom>>(rounds);
  return 2;
}
