/* Each touch_* function reads or writes the one field that it is named after, in a different kind of
 * variable or by a different kind of arithmetic. Those named touch_nothing_* reach memory in a way
 * that has no sure type. It needs no C library, so any cross compiler builds it.
 * It is only ever read. */
#define APART __attribute__((noinline, used))

struct cell {
  long head;
  int global, file_static, function_static, thread_local_, stack, indexed, odd_stride, spilled;
  int result, pointer_result, inlined, in_switch, walked, context, atomic, in_member_array;
  int replaced, untyped;
  short matrix[4][5];
  long counts[6];
  struct cell *next;
  unsigned low : 3, bitfield : 4;
  char tail[3];
};
struct holder {
  char name[20];
  struct cell cells[5];
  struct cell *(*pick)(struct holder *);
};
struct packet {
  long length;
  int flexible[];
};

struct cell one;
static struct cell hidden[7];
__thread long thread_padding[3] = {1};
__thread struct cell mine;
void *volatile escape;

APART void keep(void *pointer) { escape = pointer; }
APART struct cell *find(long key) { return (struct cell *)escape + key; }

APART void touch_global(void) { one.global++; }
APART void touch_file_static(long index) {
  hidden[index].file_static++;
  keep(hidden);
}
APART void touch_function_static(void) {
  static volatile struct cell own;
  own.function_static++;
  keep((void *)&own);
}
APART void touch_thread_local_(void) { mine.thread_local_++; }
APART int touch_stack(void) {
  struct cell local;
  keep(&local);
  return local.stack;
}
APART int touch_indexed(struct cell *cells, int index) { return cells[index - 1].indexed; }
APART int touch_odd_stride(struct cell *cells, unsigned index) { return cells[index * 7].odd_stride; }
APART int touch_spilled(struct cell *volatile cell) {
  keep(0);
  return cell->spilled;
}
APART int touch_result(long key) { return find(key)->result; }
APART int touch_pointer_result(struct holder *holder) { return holder->pick(holder)->pointer_result; }
static inline int get(const int *field) { return *field; }
APART int touch_inlined(struct cell *cell) { return get(&cell->inlined); }
APART int touch_in_switch(struct cell *cell, int way) {
  switch (way) {
    case 0: return cell->in_switch * 3;
    case 1: return cell->in_switch ^ 9;
    case 2: return cell->in_switch / 5;
    case 3: return cell->in_switch << 4;
    case 4: return cell->in_switch % 7;
    case 5: return cell->in_switch - 77;
    default: return 0;
  }
}
APART long touch_walked(struct cell *cells, long length) {
  long sum = 0;
  for (long index = 0; index < length; index++) sum = sum * 3 + cells[index].walked;
  return sum;
}
APART int touch_context(void *data) {
  struct cell *cell = data;
  return cell->context;
}
APART void touch_atomic(struct cell *cell) { __atomic_fetch_add(&cell->atomic, 1, __ATOMIC_RELAXED); }
APART int touch_in_member_array(struct holder *holder, long index) {
  return holder->cells[index].in_member_array;
}
APART int touch_matrix(struct cell *cell, int row, int column) { return cell->matrix[row][column]; }
APART void touch_counts(struct cell *cell, unsigned index) { cell->counts[index]++; }
APART struct cell *touch_next(struct cell *cell) { return cell->next->next->next; }
APART void touch_bitfield(struct cell *cell) { cell->bitfield++; }
APART int touch_flexible(struct packet *packet, long index) { return packet->flexible[index]; }

/* Compilers pass the member that this reads, in place of the argument. */
struct shelf {
  long length;
  struct cell *cells;
};
static __attribute__((noinline)) int touch_replaced(const struct shelf *shelf, long index) {
  return shelf->cells[index].replaced;
}
static __attribute__((noinline)) int touch_untyped(void *data, long index) {
  return ((struct cell *)data)[index].untyped;
}
APART int call_both(struct shelf *shelf, long index) {
  return touch_replaced(shelf, index) + touch_untyped(shelf->cells, index);
}

APART long touch_nothing_cast(void *data) { return ((long *)data)[3]; }
APART long touch_nothing_past_the_end(struct holder *holder) { return *(long *)(holder + 1); }
APART long touch_nothing_at_any_byte(struct cell *cell, long at) { return *(long *)((char *)cell + at); }

int main(void) { return 0; }
