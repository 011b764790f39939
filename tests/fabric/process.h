#pragma once

#include <sys/types.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "fabric/session/admin.h"
#include "fabric/url.h"

namespace farheap::fabric::test {

// The memserver under test, in Bazel's runfiles or in the checkout.
std::string MemserverProgram();

// Fails the test unless `condition` comes true within a minute.
void WaitUntil(const std::function<bool()>& condition);

// A directory with a path short enough for sockets, removed with what it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();

  std::string Path(const std::string& name) const { return path_ + "/" + name; }
  std::string WriteFile(const std::string& name, const std::string& text, mode_t mode = 0600) const;

 private:
  std::string path_;
};

// A child that is killed when this is destroyed. Its stdout and stderr go to one log.
class Process {
 public:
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
  // The number after `key` in a file of /proc/PID.
  uint64_t Figure(const std::string& file, const std::string& key) const;

 private:
  Fd log_;
  pid_t pid_ = 0;
  int status_ = -1;
};

// A memserver that is listening.
class Memserver : public Process {
 public:
  // Of 16 MiB, unless `flags` say otherwise.
  explicit Memserver(const Url& listen, const std::vector<std::string>& flags = {});
  // On a free port, or a new socket.
  explicit Memserver(Scheme scheme, const std::vector<std::string>& flags = {});
  ~Memserver();

  const Url& url() const { return url_; }
  ServerStatus Query(const ConnectOptions& options = {}) const;

 private:
  Url url_;
};

// shm and TCP, and RDMA if FARHEAP_TEST_RDMA_ADDRESS is set. In the VM, RDMA alone. Less `except`.
std::vector<Scheme> SchemesUnderTest(std::initializer_list<Scheme> except = {});

}  // namespace farheap::fabric::test
