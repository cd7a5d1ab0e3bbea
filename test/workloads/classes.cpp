// Prints what the compiler knows of its own classes, in the format of layouts.c.
#include <array>
#include <cstdio>

namespace shop {
inline namespace v2 {
struct Empty {};
struct Named {
  const char* name = nullptr;
};
class Priced {
 public:
  virtual ~Priced() = default;
  int price = 0;
};
template <class T, int Count>
struct Shelf {
  struct Slot {
    T item;
    bool used;
  };
  std::array<Slot, Count> slots;
};
struct Order : Empty, Named, Priced {
  enum class State : signed char { lost = -1, open };
  struct Note;
  static int count;
  State state = State::open;
  Shelf<double, 3> shelf{};
  int& total = count;
  int Order::* member = nullptr;
  void (Order::*method)() = nullptr;
  decltype(nullptr) nothing = nullptr;
  char end = 0;
  int add(int amount, const Named& who) const;
};
struct Order::Note {
  long when = 0;
};
int Order::count = 0;
int Order::add(int amount, const Named& who) const { return price + amount + !who.name; }
}  // namespace v2
}  // namespace shop

namespace {
struct Shared : virtual shop::Named {
  int own = 0;
};
}  // namespace

template <class Object, class Part>
void field(const char* type, const char* path, const Object& object, const Part& part) {
  std::printf("field|%s|%s|%td|%zu\n", type, path,
              (reinterpret_cast<const char*>(&part) - reinterpret_cast<const char*>(&object)) * 8,
              sizeof part * 8);
}

#define SIZE(...) std::printf("size|%s|%zu\n", #__VA_ARGS__, sizeof(__VA_ARGS__))
#define FIELD(type, object, path) field(#type, #path, object, (object).path)

int main() {
  const shop::Order order;
  const shop::Order::Note note;
  const Shared shared;
  SIZE(shop::Order), SIZE(shop::v2::Priced), SIZE(shop::Shelf<double, 3>::Slot), SIZE(Shared);
  SIZE(shop::Order::State);
  FIELD(shop::Order, order, name), FIELD(shop::Order, order, price);
  FIELD(shop::Order, order, state), FIELD(shop::Order, order, shelf.slots);
  FIELD(shop::Order, order, member), FIELD(shop::Order, order, method);
  FIELD(shop::Order, order, nothing), FIELD(shop::Order, order, end);
  FIELD(shop::Order::Note, note, when), FIELD(Shared, shared, own);
  return order.add(-1, order);
}
