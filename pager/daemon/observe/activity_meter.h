#pragma once

#include <map>

#include "pager/core/state/address_space.h"

namespace farheap {

// Tells whether a job works or sleeps, from the processor time of its processes.
class ActivityMeter {
 public:
  // For the period since the last call.
  bool Worked(const AddressSpaces& spaces, Duration length);

 private:
  struct Reading {
    Duration all_threads{};
    Duration agent{};
    Duration program{};
    pid_t agent_thread = 0;
    uint32_t orders_finished = 0;
  };

  static Reading Read(const AddressSpace& space, clockid_t clock, const Reading& before);

  std::map<pid_t, Reading> readings_;
};

}  // namespace farheap
