// Names what lies at an offset in the running kernel's task_struct, and counts its wasted bytes.

#include <iostream>

#include <libprof/types.hpp>

int main() {
  auto types = libprof::Types::kernel();
  for (const auto& field : types.at("struct task_struct").fields_at(8))  // several, in a union
    std::cout << field.path() << '\n';

  uint64_t unused_bits = 0;
  for (const libprof::Hole& hole : types.at("struct task_struct").holes())
    unused_bits += hole.bit_size;
  std::cout << unused_bits / 8 << " bytes are unused\n";
}
