#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "host/client/client.h"

namespace farheap {

// Asks the host service to give userfaultfds fork events. Any thread may use it.
class ForkEvents {
 public:
  explicit ForkEvents(std::string path) : path_(std::move(path)) {}

  // Waits a few seconds at most. The descriptor itself shows whether it worked.
  void Enable(int userfault, uint64_t features);
  // Whether the service may still have one of the descriptors. Until it has closed that, the process's faults
  // would wait for it after a detach.
  bool ServiceHoldsOne();

 private:
  struct Request {
    HostClient client;
    Time sent_at;
  };

  Result<HostClient> Connect();
  void ForgetClosed();

  const std::string path_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Request>> open_;
  std::optional<Time> missing_since_;
};

}  // namespace farheap
