// mapping_storm SEED SECONDS: threads map, remap, discard and fork at once, with no lock among them, and
// check every page that they read. It answers "ready", waits for a line, runs, answers "ok" and waits for
// another line.
#include "check.h"

enum { THREADS = 6, BLOCKS = 5, MOST_PAGES = 1024, MOVE = MREMAP_MAYMOVE | MREMAP_FIXED };
// In a stamp: the page has been given to MADV_FREE, so it may be zeros instead.
static const uint32_t FREED = 1U << 31;

struct block {
  atomic_bool busy;  // Its thread is changing it, so a child must not look at it.
  bool wiped_on_fork;
  u8* start;
  size_t pages;
  size_t last_change;
  uint32_t stamps[MOST_PAGES];  // Zero for a page of zeros.
};

static struct block blocks[THREADS][BLOCKS];
static u64 seed;
static atomic_bool done;
static atomic_uint last_stamp;
static atomic_ulong calls, forks;

static volatile u64* word(const struct block* block, size_t page, size_t index) {
  return (volatile u64*)(block->start + page * PAGE) + index;
}

static bool fits(u64 got, uint32_t stamp) { return got == (stamp & ~FREED) || ((stamp & FREED) && got == 0); }

// A failure may never come again, so this shows how far it reaches.
static void describe(const struct block* block) {
  fprintf(stderr, "%zu pages at %p, last changed in way %zu; X differs from its stamp, and 0 has none:\n",
          block->pages, (void*)block->start, block->last_change);
  for (size_t page = 0; page < block->pages; page++) {
    const uint32_t stamp = block->stamps[page];
    const bool right = fits(*word(block, page, 0), stamp) && fits(*word(block, page, PAGE / 8 - 1), stamp);
    fputc(!right ? 'X' : stamp == 0 || (stamp & FREED) ? '0' : '.', stderr);
  }
  fputc('\n', stderr);
}

static void check(const struct block* block, size_t page, uint32_t stamp) {
  const size_t ends[] = {0, PAGE / 8 - 1};
  for (size_t i = 0; i < 2; i++) {
    const u64 got = *word(block, page, ends[i]);
    if (fits(got, stamp)) continue;
    describe(block);
    FAIL("seed %lu: %p holds %lu, not %u", seed, (void*)word(block, page, ends[i]), got, stamp & ~FREED);
  }
}

static void touch(struct block* block, size_t first, size_t count, bool write) {
  for (size_t page = first; page < first + count; page++) {
    check(block, page, block->stamps[page]);
    if (write)
      *word(block, page, 0) = *word(block, page, PAGE / 8 - 1) = block->stamps[page] = ++last_stamp % FREED;
  }
}

// Many blocks have the same size, so that one fits exactly where another was.
static size_t some_size(u64* state) {
  return rnd(state, 2) ? 256 : 1 + rnd(state, rnd(state, 4) ? MOST_PAGES : 16);
}

static void resize(struct block* block, u8* start, size_t pages) {
  CHECK(start != MAP_FAILED);
  if (pages > block->pages)
    memset(block->stamps + block->pages, 0, (pages - block->pages) * sizeof(uint32_t));
  block->start = start;
  block->pages = pages;
}

static void move_onto(struct block* from, struct block* onto) {
  onto->busy = true;
  const size_t pages = onto->pages;
  resize(from, mremap(from->start, from->pages * PAGE, pages * PAGE, MOVE, onto->start), pages);
  onto->pages = 0;
  onto->busy = false;
}

static void check_in_child(u64* state) {
  for (const struct block* block = blocks[0]; block < blocks[0] + THREADS * BLOCKS; block++) {
    const size_t step = 1 + rnd(state, 64);
    for (size_t page = rnd(state, step); !block->busy && page < block->pages; page += step)
      check(block, page, block->wiped_on_fork ? 0 : block->stamps[page]);
  }
}

static void change(struct block* block, struct block* other, u64* state) {
  const size_t bytes = block->pages * PAGE;
  const size_t first = rnd(state, block->pages);
  const size_t count = 1 + rnd(state, block->pages - first);
  const size_t size = some_size(state);
  block->last_change = rnd(state, 12);
  switch (block->last_change) {
    case 0:
      CHECK_EQ(munmap(block->start, bytes), 0);
      block->pages = 0;
      break;
    case 1:
      CHECK_EQ(munmap(block->start + first * PAGE, bytes - first * PAGE), 0);
      block->pages = first;
      break;
    case 2:
    case 3:
    case 4:
      resize(block, mremap(block->start, bytes, size * PAGE, MREMAP_MAYMOVE), size);
      break;
    case 5:
      if (other != block && other->pages > 0) move_onto(block, other);
      break;
    case 6:
      resize(block, mremap(block->start, bytes, bytes, MOVE, map_as(NULL, bytes, PROT_NONE, ANON)),
             block->pages);
      break;
    case 7: {
      u8* source = block->start;
      resize(block, mremap(source, bytes, bytes, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL), block->pages);
      CHECK_EQ(source[first * PAGE], 0);
      CHECK_EQ(munmap(source, bytes), 0);
      break;
    }
    case 8:
    case 9:
      CHECK_EQ(madvise(block->start + first * PAGE, count * PAGE, MADV_DONTNEED), 0);
      memset(block->stamps + first, 0, count * sizeof(uint32_t));
      break;
    case 10:
      CHECK_EQ(madvise(block->start + first * PAGE, count * PAGE, MADV_FREE), 0);
      for (size_t page = first; page < first + count; page++) block->stamps[page] |= FREED;
      break;
    default:
      block->wiped_on_fork = rnd(state, 4) == 0;
      CHECK_EQ(madvise(block->start, bytes, block->wiped_on_fork ? MADV_WIPEONFORK : MADV_KEEPONFORK), 0);
  }
  calls++;
}

static void* run(void* arg) {
  struct block* own = blocks[(uintptr_t)arg];
  u64 state = mix(seed) + (uintptr_t)arg;
  for (struct block* block = own; !done;) {
    if (rnd(&state, 2)) block = own + rnd(&state, BLOCKS);
    block->busy = true;
    if (block->pages == 0) {
      const size_t pages = some_size(&state);
      resize(block, map(pages * PAGE), pages);
      block->wiped_on_fork = false;
      if (rnd(&state, 2)) touch(block, 0, pages, true);
    } else if (rnd(&state, 2)) {
      change(block, own + rnd(&state, BLOCKS), &state);
    } else {
      const size_t first = rnd(&state, block->pages);
      touch(block, first, 1 + rnd(&state, block->pages - first), rnd(&state, 2));
    }
    block->busy = false;
    if (rnd(&state, 64) != 0) continue;
    const pid_t child = must_fork();
    if (child == 0) check_in_child(&state), _exit(0);
    WAIT_OK(child);
    forks++;
  }
  for (struct block* block = own; block < own + BLOCKS; block++) touch(block, 0, block->pages, false);
  return NULL;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 3);
  seed = strtoull(argv[1], NULL, 10);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  await(STDIN_FILENO);
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++) threads[i] = spawn(run, i);
  sleep(strtoul(argv[2], NULL, 10));
  done = true;
  for (size_t i = 0; i < THREADS; i++) join(threads[i]);
  CHECK(forks > 0);
  printf("ok after %lu calls and %lu forks\n", calls, forks);
  fflush(stdout);
  await(STDIN_FILENO);
  return 0;
}
