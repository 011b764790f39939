#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/base/bitmap.h"
#include "common/base/page.h"
#include "common/os/worker.h"

namespace farheap::client {

using PageArray = std::array<std::byte, kPageSize>;

// Pages in a file that has no name and that only this user can open. The disk is waited for on other
// threads; `done` runs on the event loop, with an errno value or zero.
class SpillFile {
 public:
  using Done = std::function<void(int error)>;

  static Result<std::unique_ptr<SpillFile>> Create(const std::string& directory, TaskQueue& completions);

  uint32_t Reserve();
  // No write to the position may be open.
  void Free(uint32_t position);

  void Write(uint32_t position, std::shared_ptr<const PageArray> page, Done done);
  // `into` must outlive this object or the call of `done`.
  void Read(uint32_t first, std::span<std::byte> into, Done done);

  const std::string& directory() const { return directory_; }

 private:
  std::string directory_;
  Fd file_;
  Bitmap positions_;
  // Two, so that a fault never waits behind writes.
  std::unique_ptr<BackgroundThread> reads_;
  std::unique_ptr<BackgroundThread> writes_;
};

}  // namespace farheap::client
