/* For arm64 with SVE and without frame pointers: keeps_vector has a frame whose size depends on the
 * length of the vectors, between main and spin. */
#include <arm_sve.h>

__attribute__((noipa)) void spin(void) {
  for (volatile int i = 0; i < 3000000; i++) continue;
}

__attribute__((noipa)) long keeps_vector(const long *numbers) {
  const svint64_t vector = svld1(svptrue_b64(), numbers);
  spin();
  return svaddv(svptrue_b64(), vector);
}

int main(void) {
  static long numbers[32];
  return keeps_vector(numbers) != 0;
}
