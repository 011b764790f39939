/* A heap in far memory, beside the ordinary one. Link with `pkg-config --cflags --libs farheap`.
 *
 * Every function is thread-safe. Failure is NULL or -1 with errno set, and far_last_error says more. */
#ifndef FARHEAP_H
#define FARHEAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each member is a flag of `farheap run`. One that is zero or NULL falls back on its FARHEAP_* variable. */
struct far_settings {
  size_t size;              /* sizeof(struct far_settings), so that members can be added. */
  uint64_t local_bytes;     /* The budget; at least 4 MiB. */
  const char* servers;      /* URLs, separated by commas. */
  const char* redundancy;   /* "none", "copies=N" or "K+M". */
  const char* key_file;     /* Holds the key that the servers ask for. */
  const char* const* flags; /* Any others, such as "--encrypt", up to a NULL. */
};

/* The figures of the whole job, as in `farheap run --stats`. */
struct far_stats {
  uint64_t faults;
  uint64_t pages_fetched;
  uint64_t pages_prefetched;
  uint64_t pages_evicted;
  uint64_t pages_written;
  uint64_t local_bytes;
  uint64_t peak_local_bytes;
  uint64_t budget_bytes;
  uint64_t remote_bytes;
  uint64_t pages_degraded;
  uint64_t reserved[22];
};

/* Starts paging. Without it, or with NULL, the FARHEAP_* variables are read. It can be called again after
 * a failure, and fails with EALREADY after a success. Under `farheap run` that job's settings hold. */
int far_init(const struct far_settings* settings);

void* far_malloc(size_t size);
void* far_calloc(size_t count, size_t size);
void* far_realloc(void* block, size_t size);
void* far_aligned_alloc(size_t alignment, size_t size);
size_t far_usable_size(const void* block);
void far_free(void* block);

/* These act on the whole pages that hold the range, and fail with EINVAL if it is not far memory. */
int far_prefetch(const void* start, size_t size); /* Starts fetching; does not wait. */
int far_evict(const void* start, size_t size);    /* Cold: sends it out first. */
int far_pin(const void* start, size_t size);      /* Keeps it local until as many far_unpin calls. */
int far_unpin(const void* start, size_t size);    /* Fails with EINVAL if some of it is not pinned. */

#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow" /* As with stat, the function has its structure's name. */
#endif
int far_stats(struct far_stats* stats);
#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

/* Why the calling thread's last failed call failed, as one line. Never NULL. */
const char* far_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
