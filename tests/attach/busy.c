// busy MIB: threads rewrite a heap, wait in system calls and count signals, while the process is attached to
// and detached from. Says "ready". At the end of its input it checks that no byte, call or signal was lost.
// With a second argument it has one thread, which waits in epoll_wait.
#include "check.h"

#include <poll.h>
#include <sys/epoll.h>

static u8* memory;
static atomic_bool done;
static atomic_long queued, handled, ticks;
static int wake[2];

static void on_queued(int sig UNUSED, siginfo_t* about UNUSED, void* context UNUSED) { handled++; }
static void on_tick(int sig UNUSED, siginfo_t* about, void* context UNUSED) {
  ticks += 1 + about->si_overrun;
}

static void mask_signals(int how) {
  sigset_t both;
  sigemptyset(&both);
  sigaddset(&both, SIGRTMIN);
  sigaddset(&both, SIGRTMIN + 1);
  pthread_sigmask(how, &both, NULL);
}

static void* rewrite(void* half) {
  mask_signals(SIG_UNBLOCK);
  u8* own = memory + (uintptr_t)half * ws / 2;
  for (u64 seed = 1; !done; seed++) {
    for (size_t at = 0; at < ws / 2; at += 16 * PAGE) {
      VERIFY_FROM(own + at, 16 * PAGE, seed, at);
      fill_at(own, at, 16 * PAGE, seed + 1);
      if (sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0) queued++;
      if (at % MIB == 0) usleep(2000);
    }
  }
  return NULL;
}

// Each of these calls would fail with EINTR if a stop were to show.
static void* block(void* which) {
  struct epoll_event event = {.events = EPOLLIN};
  const int set = epoll_create1(0);
  CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, wake[0], &event), 0);
  if (which == 0) CHECK_EQ(epoll_wait(set, &event, 1, -1), 1);
  if (which == (void*)1) CHECK_EQ(poll(&(struct pollfd){wake[0], POLLIN, 0}, 1, 3600000), 1);
  while (which == (void*)2 && !done) CHECK_EQ(nanosleep(&(struct timespec){0, 50000000}, NULL), 0);
  return NULL;
}

static long milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void run_threads(void) {
  on_signal(SIGRTMIN, on_queued, SA_RESTART);
  on_signal(SIGRTMIN + 1, on_tick, SA_RESTART);
  CHECK_EQ(pipe(wake), 0);
  pthread_t threads[] = {spawn(block, 0), spawn(rewrite, 0), spawn(rewrite, 1), spawn(block, 1),
                         spawn(block, 2)};
  timer_t timer;
  CHECK_EQ(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGRTMIN + 1}, &timer), 0);
  const long start = milliseconds();
  CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL), 0);
  CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
  // This thread is the likeliest to be stopped. It takes signals too, and its mask must stay as it is.
  mask_signals(SIG_UNBLOCK);
  for (int seen = 0; seen != 1;) {
    seen = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1000);
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigisemptyset(&mask));
  }
  done = true;
  post(wake[1]);
  for (int i = 0; i < 5; i++) join(threads[i]);
  const long elapsed = milliseconds() - start;
  for (int i = 0; i < 10; i++) usleep(1000);
  CHECK(ticks >= elapsed - 2 && ticks <= milliseconds() - start + 2);
  CHECK_EQ(handled, queued);
}

int main(int argc, char** argv) {
  setup(argc, argv);
  memory = heap(ws);
  for (int half = 0; half < 2; half++) fill(memory + half * ws / 2, ws / 2, 1);
  mask_signals(SIG_BLOCK);
  if (argc > 2) {
    CHECK_EQ(write(STDOUT_FILENO, "ready\n", 6), 6);
    block(0);  // `wake[0]` is stdin.
    VERIFY(memory, ws / 2, 1);
  } else {
    run_threads();
  }
  return ok();
}
