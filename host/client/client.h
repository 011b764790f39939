#pragma once

#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/base/range.h"
#include "common/os/fd.h"
#include "host/client/message.h"

namespace farheap {

// How long a job waits for a service that may be restarting.
inline constexpr Duration kPatienceForRestart = std::chrono::seconds(3);

// A connection to the host service.
class HostClient {
 public:
  // Waits only while the service's queue is full. Fails with ENOENT or ECONNREFUSED if no service runs, and
  // with EPERM if it does not admit this user. It refuses a service that is another user's.
  static Result<HostClient> Connect(const std::string& path, Time deadline);

  int fd() const { return socket_.get(); }
  // Never waits.
  Status Send(const HostMessage& message, int descriptor = -1) const;
  // A refusal is an error with the code EPERM. With a deadline of Time(), no message is ETIMEDOUT.
  Result<HostMessage> Receive(Time deadline, Fd* descriptor = nullptr) const;

 private:
  Fd socket_;
};

// FARHEAP_HOST, or else the default.
std::string HostSocketPath();
// Each of these waits a second at most for its answer.
Result<uint64_t> AskBytesOfMappedFile(const std::string& path, pid_t pid, ByteRange mapping);
Result<Fd> BorrowDescriptor(const std::string& path, HostMessage::Kind request);
Result<std::vector<HostMessage>> ListPools(const std::string& path);

}  // namespace farheap
