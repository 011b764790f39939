// Generated code runs from evicted pages, whether they are writable and executable or flip.
#include "check.h"

static void emit(u8* code, uint16_t result) {
#if defined(__x86_64__)
  const u8 body[] = {0xb8, result & 0xff, result >> 8, 0, 0, 0xc3};  // mov eax, result; ret
#elif defined(__aarch64__)
  const uint32_t body[] = {0x52800000 | result << 5, 0xd65f03c0};  // mov w0, result; ret
#else
  const u8 body[] = {result};
  skip("unknown instruction set");
#endif
  memcpy(code, body, sizeof body);
  __builtin___clear_cache((char*)code, (char*)code + sizeof body);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  size_t size = ws / 2;
  u8* code = map_as(NULL, size, RW | PROT_EXEC, ANON);
  fill(code, size, 1);
  for (int round = 0; round < 3; round++) {
    if (round > 0) CHECK_EQ(mprotect(code, size, RW), 0);
    for (size_t off = 0; off < size; off += PAGE) emit(code + off, off / PAGE + round);
    if (round > 0) CHECK_EQ(mprotect(code, size, PROT_READ | PROT_EXEC), 0);
    churn();
    for (size_t off = 0; off < size; off += PAGE) {
      CHECK_EQ(((int (*)(void))(code + off))(), (uint16_t)(off / PAGE + round));
      VERIFY_AT(code, off + 8, PAGE - 8, 1);
    }
  }
  return ok();
}
