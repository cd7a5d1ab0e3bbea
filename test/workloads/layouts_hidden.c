// The unit that defines what layouts.c only declares.
struct hidden {
  long key;
  char secret[24];
} the_hidden;
