// Prints what the compiler knows of its own types, one fact per line: "size|TYPE|BYTES" and
// "field|TYPE|PATH|FIRST BIT|BITS". A field's bits are found by setting them.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct hidden;
enum colour { red, green = 5, blue = -1 };
enum access { may_read = 1, may_write = 2, may_run = 4 };
typedef struct {
  short x, y;
} point;

struct mixed {
  char tag;
  double weight;
  unsigned low : 3;
  int middle : 7;
  uint64_t high : 40;
  union {
    int32_t whole;
    struct {
      uint16_t first, second;
    };
    unsigned char bytes[4];
  };
  point corners[2][3];
  const char* const* names;
  int (*compare)(const void*, ...);
  char (*row)[8];
  struct hidden* hidden;
  struct mixed* next;
  enum colour colour;
  enum access access;
  _Bool done;
  char label[6];
};

struct __attribute__((packed)) tight {
  char first;
  unsigned wide : 31;
  unsigned across : 30;
  uint64_t last;
};

struct message {
  int length;
  point points[];
};

struct mixed example = {.tag = 7,
                        .weight = 1.5,
                        .low = 5,
                        .middle = -3,
                        .whole = 0x20001,
                        .corners[0][1].y = 9,
                        .colour = blue,
                        .access = may_read | may_run,
                        .done = 1,
                        .label = "a\"\n"};

static void print_bits(const char* type, const char* path, const void* object, size_t size) {
  int first = -1, count = 0;
  for (size_t bit = 0; bit < size * 8; ++bit)
    if (((const unsigned char*)object)[bit / 8] >> bit % 8 & 1 && count++ == 0) first = (int)bit;
  printf("field|%s|%s|%d|%d\n", type, path, first, count);
}

#define SIZE(type) printf("size|%s|%zu\n", #type, sizeof(type))
#define FIELD(type, path)                                                 \
  printf("field|%s|%s|%zu|%zu\n", #type, #path, offsetof(type, path) * 8, \
         sizeof(((type*)0)->path) * 8)
#define BITS(type, path)                              \
  do {                                                \
    type object;                                      \
    memset(&object, 0, sizeof object);                \
    --object.path;                                    \
    print_bits(#type, #path, &object, sizeof object); \
  } while (0)

int peek(struct hidden* hidden, const struct message* message) {
  return hidden != NULL && message->length;
}

int main(int argc, char** argv) {
  struct local {
    char a;
    long b;
  } volatile local = {0};
  (void)argv;
  if (argc > 1) return fwrite(&example, sizeof example, 1, stdout) != 1;
  SIZE(struct mixed), SIZE(struct tight), SIZE(struct message), SIZE(point), SIZE(enum colour);
  FIELD(struct mixed, weight), FIELD(struct mixed, second), FIELD(struct mixed, bytes[3]);
  FIELD(struct mixed, corners), FIELD(struct mixed, corners[1][2].y), FIELD(struct mixed, compare);
  FIELD(struct mixed, label), FIELD(struct tight, last), FIELD(struct message, points[5].y);
  SIZE(struct local), FIELD(struct local, b);
  BITS(struct mixed, low);
  BITS(struct mixed, middle);
  BITS(struct mixed, high);
  BITS(struct tight, wide);
  BITS(struct tight, across);
  return local.a;
}
