#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/os/fd.h"

namespace farheap::testing {

// Throws unless `condition` comes true within a minute.
void WaitUntil(const std::function<bool()>& condition);

// A child that is killed when this is destroyed, or when the thread that started it ends. Its stdout and
// stderr go to one log.
class Process {
 public:
  // Finds `command[0]` on PATH. If it cannot be run, the exit status is 127.
  explicit Process(const std::vector<std::string>& command);
  Process(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // Returns once every thread has stopped.
  void Stop() const;
  bool Running();
  // The exit status, or 128 plus the signal.
  int Wait();
  std::string Output() const;
  // Waits until the output holds `text`. False if the process ends first.
  bool WaitForOutput(const std::string& text);
  // The number after `key` in a file of /proc/PID.
  uint64_t Figure(const std::string& file, const std::string& key) const;

 private:
  Fd log_;
  pid_t pid_ = 0;
  int status_ = -1;
};

// Collects what this process writes to stderr while it exists.
class CapturedLog {
 public:
  CapturedLog();
  ~CapturedLog();

  std::vector<std::string> Lines() const;

 private:
  Fd original_;
  Fd file_;
};

// Gives this thread, and the threads and children it starts, mounts of their own. If that is not allowed,
// says that `test` is skipped and returns false.
bool EnterPrivateMounts(const std::string& test);

}  // namespace farheap::testing
