// The next locker of a robust mutex gets EOWNERDEAD even if its page was cold when the owner died.
#include "check.h"

static pthread_mutex_t* mutex;

static void* owner(void* arg) {
  CHECK_EQ(pthread_mutex_lock(mutex), 0);
  churn_until_far(mutex);
  return arg;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  u8* p = make_cold(map(ws + MIB), ws, 1);
  mutex = (pthread_mutex_t*)(p + ws + MIB / 2);
  pthread_mutexattr_t attr;
  CHECK_EQ(pthread_mutexattr_init(&attr), 0);
  CHECK_EQ(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST), 0);
  CHECK_EQ(pthread_mutex_init(mutex, &attr), 0);
  in_threads(1, owner);
  CHECK_EQ(pthread_mutex_trylock(mutex), EOWNERDEAD);
  VERIFY(p, ws, 1);
  return ok();
}
