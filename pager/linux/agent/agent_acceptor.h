#pragma once

#include <functional>
#include <map>
#include <optional>

#include "common/os/mapping.h"
#include "common/os/poller.h"
#include "pager/protocol/credentials.h"
#include "pager/protocol/handshake.h"

namespace farheap {

// A caller that has shown the job's secret and said which address space it serves.
struct PendingAgent {
  Fd socket;
  Mapping channel;
  pid_t pid = 0;
  AttachRequest request{};
  Fd userfault;
  // With `request.has_ring`, for a UserfaultHolder.
  std::array<Fd, 2> holding_sockets;
  Fd gate;
  Fd memory;  // Its /proc/PID/mem, if it could open that.
};

// Takes callers through the handshake up to their AttachRequest.
class AgentAcceptor {
 public:
  // `on_exit` is called while a command that has no agent waits to exit.
  AgentAcceptor(const JobCredentials& credentials, Poller& poller, std::function<void()> on_exit);

  // Fails if the pager can take no more callers.
  Status Accept(int listener);
  // The caller with this id has sent something.
  std::optional<PendingAgent> Hear(uint32_t id);
  // Whether a process of the job is on its way in.
  bool busy() const;
  // Closes the log. The stderr of the next process that attaches takes its place.
  void LetGoOfLog();
  // The same, only if the log is a pipe, whose reader would be kept waiting.
  void LetGoOfPipe();

 private:
  bool Greet(PendingAgent& caller);
  void Dismiss(uint32_t id);

  JobCredentials credentials_;
  Poller& poller_;
  std::function<void()> on_exit_;
  Fd device_;
  std::map<uint32_t, PendingAgent> callers_;
  uint32_t next_id_ = 0;
  bool needs_log_ = false;
  bool borrowed_log_ = false;
};

}  // namespace farheap
