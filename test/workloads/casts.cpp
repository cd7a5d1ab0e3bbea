// Accesses whose field is easily mistaken: by an index that was cut to fewer bits, and through a
// pointer to a base class. It is analysed, and never run.
#define APART extern "C" __attribute__((noinline))

struct Cell {
  long before[8];
  long other;
  long wanted;
  long after[6];
};

APART long low_word(Cell** rows, unsigned key) { return rows[key % 512][key / 512 % 512].wanted; }
APART long low_byte(Cell* cells, unsigned key) { return cells[key % 2].wanted; }
APART long register_mask(Cell* cells, unsigned long key, unsigned long mask) {
  return reinterpret_cast<Cell*>(reinterpret_cast<char*>(cells) + (key * 128 & mask))->wanted;
}
APART long unknown_stride(Cell* cells, long bytes) {
  return reinterpret_cast<Cell*>(reinterpret_cast<char*>(cells) + bytes)->wanted;
}

struct Figure {
  virtual ~Figure();
  long kind = 0;
};
struct Box : Figure {
  ~Box() override;
  long width = 0;
};
struct Circle : Figure {
  ~Circle() override;
  long centre[4] = {};
  long radius = 0;
};
struct Ring : Circle {
  ~Ring() override;
  long hole = 0;
};
struct Named {
  virtual ~Named();
};
struct Label : Box, Named {
  ~Label() override;
  int serial = 0;
};

// Clang describes a class where it emits the vtable.
Figure::~Figure() = default;
Box::~Box() = default;
Circle::~Circle() = default;
Ring::~Ring() = default;
Named::~Named() = default;
Label::~Label() = default;

APART long unnamed_cast(Figure** all, long at) { return static_cast<Circle*>(all[at])->radius; }
APART long named_cast(Figure** all, long at) {
  const Circle* circle = static_cast<Circle*>(all[at % 1024]);
  return circle->radius;
}
APART long cast_to_grandchild(Figure** all) { return static_cast<Ring*>(*all)->hole; }
APART long cast_from_second_base(Named** all) { return static_cast<Label&>(**all).serial; }
APART long ambiguous_cast(Figure** all) { return static_cast<Box*>(*all)->width; }

struct Plain {
  long first;
};
struct Extended : Plain {
  long second;
};

APART long next_of_array(Plain** all) { return (*all)[1].first; }

Extended extended;

int main() {}
