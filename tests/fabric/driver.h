#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/os/mapping.h"
#include "fabric/connection.h"

namespace farheap::fabric::test {

// Options whose deadlines a loaded machine does not reach.
ConnectOptions Patient();

// Fills `bytes` with a pattern that depends on the seed and the position.
void Paint(std::span<std::byte> bytes, uint64_t seed);
bool IsPainted(std::span<const std::byte> bytes, uint64_t seed);
bool IsZero(std::span<const std::byte> bytes);

// A connection with its buffers and blocking calls. It sleeps whenever the connection lets it, so a
// missed wake-up fails the test.
class Driver {
 public:
  static constexpr size_t kBufferBytes = kSlabBytes;

  explicit Driver(const Url& url, ConnectOptions options = Patient());

  Connection* operator->() { return connection_.get(); }
  std::span<std::byte> buffer(size_t offset, size_t size) { return buffers_.bytes().subspan(offset, size); }

  // Polls until `condition` holds, or the connection breaks.
  Status Until(const std::function<bool()>& condition);
  // Waits for that many more completions, and returns them in the order reported.
  std::vector<Completion> Collect(size_t count);
  Error AwaitBreak();

  std::optional<SlabId> TryGrant();
  SlabId Grant();
  // Returns once the server has seen the release.
  void Release(SlabId slab);
  void WritePage(RemoteAddress to, uint64_t seed);
  std::span<std::byte> Read(RemoteAddress from, size_t size = kPageSize);

  // Breaks the connection if it is whole, and takes the session up at `url`.
  Status Resume(const Url& url);
  void Close() { connection_.reset(); }

 private:
  Url url_;
  ConnectOptions options_;
  Mapping buffers_;
  std::unique_ptr<Connection> connection_;
  std::vector<Completion> reported_;
};

}  // namespace farheap::fabric::test
