// Calls each C++ function a number of times that no other is called.

#define CALLED [[gnu::noinline]]
#define USE(value) ({ asm volatile("" : : "g"(value) : "memory"); })

namespace shop {

struct Text {
  const char* data;
  long size;
};

struct Base {
  int id = 11;
};

struct Cart : Base {
  CALLED void add(int count) { USE(items += count); }
  CALLED void add(const char* name, int count) { USE(name), USE(items += count); }
  CALLED bool operator<(const Cart& other) const {
    USE(&other);
    return items < other.items;
  }
  int items = 0;
};

CALLED void label(Text text, const int& price) { USE(text.data), USE(text.size), USE(&price); }

template <class T>
CALLED void weigh(T value) {
  USE(value);
}

namespace {
volatile int last;
[[gnu::always_inline]] inline void hidden(int value) { last = value; }
}  // namespace

namespace a_namespace_whose_name_is_longer_than_the_kernel_allows_an_event_to_be {
CALLED void first() { USE(1); }
CALLED void second() { USE(2); }
}  // namespace a_namespace_whose_name_is_longer_than_the_kernel_allows_an_event_to_be

CALLED int check(int value) {
  if (value % 3 == 0) throw value;
  return value;
}

}  // namespace shop

int main(int argc, char**) {
  namespace lengthy = shop::a_namespace_whose_name_is_longer_than_the_kernel_allows_an_event_to_be;
  shop::Cart cart;
  char name[] = "pears";
  cart.add(argc);
  for (int call = 0; call < 2; call++) cart.add(name, argc);
  for (int call = 0; call < 4; call++) USE(cart < cart);
  for (int call = 0; call < 5; call++) shop::weigh(argc);
  for (int call = 0; call < 6; call++) shop::weigh(name);
  shop::label({name, 4 + argc}, 30 * argc);
  shop::hidden(argc);
  shop::hidden(argc + 1);
  lengthy::first();
  lengthy::second();
  for (int call = 0; call < 9; call++) {
    try {
      USE(shop::check(call * argc));
    } catch (int thrown) {
      USE(thrown);
    }
  }
}
