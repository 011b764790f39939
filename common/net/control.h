#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/net/request_server.h"

namespace farheap {

// The socket on which a job or a mount answers `farheap status` and `farheap resize`. It is abstract, so
// it needs no directory and goes with its process. It answers only its creator's user and root.
//
// A request is one line, and the reply is one JSON object:
//   status         the object of --stats
//   resize SIZE    {"budget_bytes":N} or {"error":"..."}. Packed flags may follow SIZE, or replace it.
//   resized        the same, for a resize whose reply had "resizing"
//   fetch          stops eviction and brings every page home; the same, with "remote_bytes" still to come
//   resume         undoes that
//   detach         once every page is home, ends the job and leaves its processes running
class ControlListener {
 public:
  // An empty name picks a random one, which nobody can take first.
  static Result<ControlListener> Open(std::string_view name = {});

  const std::string& name() const { return name_; }
  // Readable when Serve has work.
  int fd() const { return server_.fd(); }
  // Never blocks. `handler` maps a request, less its newline, to the reply.
  void Serve(const RequestServer::Handler& handler) { server_.Serve(handler); }

 private:
  ControlListener(std::string name, RequestServer server)
      : name_(std::move(name)), server_(std::move(server)) {}

  std::string name_;
  RequestServer server_;
};

struct ControlReply {
  std::string text;
  // Who listens, as the kernel reports it. Anybody can take a name, so root must check this first.
  uid_t uid = 0;
  pid_t pid = 0;
};

// The names of the control sockets in this thread's network namespace, whoever owns them.
std::vector<std::string> ListControlSockets();

// Fails with EACCES, having sent nothing, if the socket is another user's and the caller is not root;
// with ECONNREFUSED if it is gone; and with ETIMEDOUT if the whole reply takes longer than `timeout`.
Result<ControlReply> AskControlSocket(std::string_view name, std::string_view request, Duration timeout);

}  // namespace farheap
