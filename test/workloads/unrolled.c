// Loops that optimisers unroll, and values that have only some bits of a word.
#define CALLED __attribute__((noinline))

volatile unsigned total;
unsigned data[2048];
unsigned tripled[2048];

CALLED void sink(unsigned value) { total = value; }

CALLED void one_line(unsigned count) {
  for (unsigned i = 0; i < count; i++)  // runs 1
    total += i;                         // runs 1003
}

CALLED void two_lines(unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    total += i;        // runs 1003
    total ^= data[i];  // runs 1003
  }
}

CALLED void in_full(void) {
  for (unsigned i = 0; i < 5; i++)  //
    sink(i);                        // runs 5
}

CALLED void sometimes(unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    if (data[i])   // runs 1003
      total += i;  // runs 2
  }
}

CALLED void nested(unsigned count) {
  for (unsigned row = 0; row < count % 10; row++) {
    sink(row);  // runs 3
    for (unsigned column = 0; column < count % 100 + 4; column++)
      total += column;  // runs 21
  }
}

CALLED void searches(unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    if (data[i]) break;  // runs 8
    sink(i);             // runs 7
  }
}

CALLED void in_vectors(unsigned count) {
  for (unsigned i = 0; i < count; i++)  //
    tripled[i] = data[i] * 3;           // vectorised
}

struct step {
  int x, y;
};
struct mode {
  unsigned kind : 3;
  int bias : 5;
  int up : 5;
};

CALLED int move(struct step step, const struct mode* mode) { return step.x + step.y + mode->bias; }

int main(int count, char** words) {
  (void)words;
  const unsigned rounds = 1002 + count;
  data[7] = data[1002] = count;
  one_line(rounds);
  two_lines(rounds);
  in_full();
  sometimes(rounds);
  nested(rounds);
  searches(rounds);
  in_vectors(rounds);
  int (*volatile call)(struct step, const struct mode*) = move;
  return call((struct step){-3, -7}, &(struct mode){7, -2, 15}) != -12;
}
