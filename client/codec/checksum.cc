#include "client/codec/checksum.h"

#include <sodium/randombytes.h>
#include <xxhash.h>
#ifdef __x86_64__
// Routes the calls below to SSE2, AVX2 or AVX-512, whichever this CPU has.
#include <xxh_x86dispatch.h>
#endif

namespace farheap::client {

Checksum::Checksum() { randombytes_buf(secret_.data(), secret_.size()); }

uint64_t Checksum::operator()(PageBytes page) const {
  return XXH3_64bits_withSecret(page.data(), page.size(), secret_.data(), secret_.size());
}

}  // namespace farheap::client
