#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/os/fd.h"

namespace farheap::testing {

// A child process, killed at the latest when this or the test ends.
class Process {
 public:
  // Finds `command[0]` on PATH. Its stderr is discarded.
  explicit Process(const std::vector<std::string>& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal);
  // The next line of its stdout, or an empty one at the end.
  std::string ReadLine();
  // Its wait status, if it has ended.
  std::optional<int> Ended();
  int Wait();

 private:
  pid_t pid_ = -1;
  Fd output_;
  std::optional<int> status_;
};

// A new directory with a short path, as sockets need, removed with all in it.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }
  // Makes or rewrites a file that only this user can read, and returns its path.
  std::string Write(const std::string& name, const std::string& text) const;

 private:
  std::string path_ = "/tmp/farheap-test-XXXXXX";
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
