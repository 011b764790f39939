#include "fabric/discovery/http_response.h"

#include <algorithm>
#include <charconv>

#include "common/text/text.h"

namespace farheap::fabric::etcd {
namespace {

Error NotHttp() { return {"its answer is not plain HTTP", EPROTO}; }

template <typename Number>
bool ParseLeading(std::string_view text, Number& number, int base = 10) {
  return std::from_chars(text.data(), text.data() + text.size(), number, base).ec == std::errc();
}

}  // namespace

Status HttpResponse::Feed(std::string_view bytes) {
  input_ += bytes;
  while (!ended()) {
    const Result<bool> advanced = state_ == State::kHead   ? TakeHead()
                                  : state_ == State::kBody ? TakeBody()
                                                           : TakeChunkSize();
    if (!advanced) return advanced.error();
    if (!*advanced) return input_.size() > kMaxHeadBytes ? NotHttp() : Status();
  }
  input_.clear();
  return {};
}

Result<bool> HttpResponse::TakeHead() {
  const size_t end = input_.find("\r\n\r\n");
  if (end == std::string::npos) return false;
  const std::string head = Lowercase({input_.data(), end});
  input_.erase(0, end + 4);
  constexpr size_t kCodeAt = std::string_view("http/1.1 ").size();
  if (!head.starts_with("http/1.") || head.size() < kCodeAt ||
      !ParseLeading(head.substr(kCodeAt), status_code_))
    return NotHttp();

  constexpr std::string_view kLength = "content-length:";
  remaining_ = SIZE_MAX;
  for (const std::string_view line : Split(head, '\n')) {
    chunked_ |= line.starts_with("transfer-encoding:") && line.ends_with("chunked");
    if (line.starts_with(kLength) && !ParseLeading(Trim(line.substr(kLength.size())), remaining_))
      return NotHttp();
  }
  state_ = chunked_ ? State::kChunkSize : State::kBody;
  return true;
}

Result<bool> HttpResponse::TakeChunkSize() {
  const size_t end = input_.find("\r\n");
  if (end == std::string::npos) return false;
  // An empty line is the end of the chunk before.
  if (end > 0) {
    if (!ParseLeading(input_, remaining_, 16)) return NotHttp();
    state_ = remaining_ == 0 ? State::kEnded : State::kBody;
  }
  input_.erase(0, end + 2);
  return true;
}

Result<bool> HttpResponse::TakeBody() {
  const size_t size = std::min(remaining_, input_.size());
  if (body_.size() + size > kMaxLineBytes) return Error{"its answer is larger than 8 MiB", EMSGSIZE};
  body_.append(input_, 0, size);
  input_.erase(0, size);
  remaining_ -= size;
  if (remaining_ > 0) return false;
  state_ = chunked_ ? State::kChunkSize : State::kEnded;
  return true;
}

std::optional<std::string> HttpResponse::NextLine() {
  const size_t end = body_.find('\n');
  if (end == std::string::npos && (!ended() || body_.empty())) return std::nullopt;
  std::string line = body_.substr(0, end);
  body_.erase(0, line.size() + 1);
  return line;
}

}  // namespace farheap::fabric::etcd
