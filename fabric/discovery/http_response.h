#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/page.h"
#include "common/base/result.h"

namespace farheap::fabric::etcd {

// Decodes one HTTP/1.1 response, as it arrives, into the lines of its body. etcd ends each JSON
// object of a stream with a newline.
class HttpResponse {
 public:
  static constexpr size_t kMaxHeadBytes = 16 * kKiB;
  static constexpr size_t kMaxLineBytes = 8 * kMiB;

  Status Feed(std::string_view bytes);
  // The next whole line. The end of the body ends a line too.
  std::optional<std::string> NextLine();

  // Zero until the head is in.
  int status_code() const { return status_code_; }
  bool ended() const { return state_ == State::kEnded; }

 private:
  enum class State { kHead, kChunkSize, kBody, kEnded };

  // These return whether they made progress.
  Result<bool> TakeHead();
  Result<bool> TakeChunkSize();
  Result<bool> TakeBody();

  State state_ = State::kHead;
  int status_code_ = 0;
  bool chunked_ = false;
  size_t remaining_ = 0;  // Of the chunk, or of a body that has none.
  std::string input_;
  std::string body_;
};

}  // namespace farheap::fabric::etcd
