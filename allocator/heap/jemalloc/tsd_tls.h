// Takes the place of jemalloc's header of this name, which would keep each thread's whole state in static
// thread-local storage. allocator/heap/thread_state.h says why that will not do.

#include "allocator/heap/jemalloc/state_hooks.h"

// jemalloc defines tsd_tls with this attribute, so that variable becomes what each state starts as.
#define JEMALLOC_TSD_TYPE_ATTR(type) const type

extern const tsd_t tsd_tls;
extern pthread_key_t tsd_tsd;
extern bool tsd_booted;

JEMALLOC_ALWAYS_INLINE bool tsd_boot0(void) {
  tsd_booted = pthread_key_create(&tsd_tsd, tsd_cleanup) == 0;
  return !tsd_booted;
}

JEMALLOC_ALWAYS_INLINE void tsd_boot1(void) {}
JEMALLOC_ALWAYS_INLINE bool tsd_booted_get(void) { return tsd_booted; }
JEMALLOC_ALWAYS_INLINE bool tsd_get_allocates(void) { return false; }

JEMALLOC_ALWAYS_INLINE tsd_t* tsd_get(bool init) {
  return likely(farheap_thread_state != NULL) ? farheap_thread_state : farheap_make_thread_state();
}

// jemalloc passes only the calling thread's own state.
JEMALLOC_ALWAYS_INLINE void tsd_set(tsd_t* state) { pthread_setspecific(tsd_tsd, state); }
