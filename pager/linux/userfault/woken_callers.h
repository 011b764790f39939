#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "common/base/clock.h"

namespace farheap {

// Reading one event wakes every thread whose event is still unread. Such a thread goes back to sleep when it
// next gets a core. Until then /proc shows it as running, and does not show its call.
class WokenCallers {
 public:
  // `more_to_read` is false if the userfaultfd was empty just after the read. Then nobody else was woken.
  void OnEventRead(bool more_to_read);
  // Whether each thread that the last read may have woken is asleep again, or has shown that it is at other
  // work. It gives up on a thread that gets no core for a long time.
  bool AreVisible(pid_t pid);

 private:
  Time give_up_at_;
  // The threads that were running at each look since that read, and their processor time at the first look.
  std::optional<std::map<pid_t, Duration>> running_;
};

}  // namespace farheap
