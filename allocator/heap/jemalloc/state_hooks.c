// clang-format off: jemalloc's headers work only in this order.
#include "jemalloc/internal/jemalloc_preamble.h"
#include "jemalloc/internal/jemalloc_internal_includes.h"
// clang-format on

_Static_assert(sizeof(tsd_t) <= kJemallocStateBytes, "a thread's state fits its room");

void farheap_je_reset_state(void* state) { memcpy(state, &tsd_tls, sizeof tsd_tls); }

bool farheap_je_lists_state(void* state) { return tsd_state_get(state) <= tsd_state_nominal_max; }
