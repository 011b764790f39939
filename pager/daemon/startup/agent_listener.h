#pragma once

#include "common/base/result.h"
#include "common/os/fd.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// The sockets at which a job's agents call.
struct AgentListener {
  // Fails with EADDRINUSE if the job has a pager already.
  static Result<AgentListener> Open(const JobCredentials& credentials);
  // One more at the abstract address, in the network namespace of a process. Empty if that is this one's.
  static Result<Fd> OpenBeside(const JobCredentials& credentials, pid_t pid);
  // Takes the path out of the file system.
  static void Unlink(const JobCredentials& credentials);
  // Whether `socket` is one of the job's listening sockets, or a connection that came through one.
  static bool Owns(const JobCredentials& credentials, int socket);

  Fd abstract;
  Fd path;  // Missing where /dev/shm is.
};

}  // namespace farheap
