#include "swap/nbd/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <climits>
#include <cstring>

namespace farheap::nbd {
namespace {

using swap::SwapVolume;

constexpr uint32_t kMostPayloadBytes = SwapVolume::kMostReadPages * kPageSize;
// The specification lets a client assume this much if it has not asked. It gets an error, and may go on.
constexpr uint32_t kMostSkippedBytes = 32 * kMiB;
// So a client that does not take its answers leaves most of the store's buffer to the others. The kernel is
// the only client of its device, and has no such limit.
constexpr size_t kMostHeldPages = 2 * SwapVolume::kMostReadPages;
constexpr size_t kInputBytes = 256 * kKiB;
constexpr Duration kLongestHandshake = std::chrono::seconds(10);

constexpr std::array<std::byte, kPageSize> kZeros{};

}  // namespace

Connection::Connection(SwapVolume& volume, Fd socket, uint64_t first_tag, bool shakes_hands)
    : volume_(volume),
      socket_(std::move(socket)),
      first_tag_(first_tag),
      most_held_pages_(shakes_hands ? kMostHeldPages : SIZE_MAX),
      greeted_at_(Clock::now()),
      buffer_(kInputBytes),
      input_(buffer_.data(), 0) {
  if (shakes_hands) handshake_.emplace(volume.pages() * kPageSize, kMostPayloadBytes);
  for (Request& request : requests_) free_.push_back(&request);
  unconfirmed_.reserve(kMostRequests);
  answered_.reserve(kMostRequests);
  parts_.reserve(IOV_MAX);
}

uint32_t Connection::interest() const {
  const bool reads = !blocked_ && !closing_ && (writing_ != nullptr || !free_.empty());
  return (reads ? uint32_t{EPOLLIN} : 0) | (answered_.empty() ? 0 : uint32_t{EPOLLOUT});
}

bool Connection::Fill() {
  std::memmove(buffer_.data(), input_.data(), input_.size());
  const ssize_t size = recv(fd(), &buffer_[input_.size()], buffer_.size() - input_.size(), MSG_DONTWAIT);
  input_ = {buffer_.data(), input_.size() + static_cast<size_t>(std::max<ssize_t>(size, 0))};
  // A client may close its own direction, and still wait for answers.
  if (size == 0 && writing_ == nullptr) closing_ = true;
  if (size == 0 ? !closing_ : size < 0 && errno != EAGAIN) Break();
  return size > 0;
}

bool Connection::Receive(Time now) {
  const auto take_all = [&] {
    const size_t before = input_.size();
    blocked_ = false;
    if (handshake_) ShakeHands(now);
    while (!handshake_ && !ended() && (writing_ != nullptr ? TakePayload(now) : StartRequest())) {
    }
    return input_.size() != before;
  };
  if (broken_) return false;
  const bool took = take_all();
  if (broken_ || (interest() & EPOLLIN) == 0 || !Fill()) return took;
  take_all();
  return true;
}

void Connection::ShakeHands(Time now) {
  const Handshake::State state = handshake_->Hear(input_);
  std::vector<std::byte>& output = handshake_->output();
  // The answers are short, so the socket is full only if the client never reads.
  const bool sent = output.empty() || send(fd(), output.data(), output.size(), MSG_DONTWAIT | MSG_NOSIGNAL) ==
                                          std::ssize(output);
  output.clear();
  if (!sent || state == Handshake::State::kEnded || now - greeted_at_ > kLongestHandshake) Break();
  if (state == Handshake::State::kDone) handshake_.reset();
}

Failure Connection::Check(Command command, uint16_t flags, uint64_t offset, uint32_t length) const {
  const bool writes = command == Command::kWrite || command == Command::kWriteZeroes;
  const bool has_payload = command == Command::kWrite || command == Command::kRead;
  const uint16_t allowed = command == Command::kWriteZeroes ? kFua | kNoHole : kFua;
  if ((flags & ~allowed) != 0) return Failure::kInvalid;
  if (command == Command::kFlush) return Failure::kNone;
  if (!writes && !has_payload && command != Command::kTrim) return Failure::kInvalid;
  const uint64_t size = volume_.pages() * kPageSize;
  if (offset > size || length > size - offset) return writes ? Failure::kNoSpace : Failure::kInvalid;
  const bool fits = (offset | length) % kPageSize == 0 && (!has_payload || length <= kMostPayloadBytes);
  return fits ? Failure::kNone : Failure::kInvalid;
}

bool Connection::StartRequest() {
  if (input_.size() < kRequestBytes || free_.empty()) return false;
  std::span<const std::byte> rest = input_;
  const auto magic = Take<uint32_t>(rest);
  const auto flags = Take<uint16_t>(rest);
  const Command command{Take<uint16_t>(rest)};
  const auto cookie = Take<uint64_t>(rest);
  const auto offset = Take<uint64_t>(rest);
  const auto length = Take<uint32_t>(rest);
  if (magic != kRequestMagic || (command == Command::kWrite && length > kMostSkippedBytes)) Break();
  closing_ = command == Command::kDisconnect;
  if (ended()) return false;

  Request& request = *free_.back();
  request = {
      .cookie = cookie, .failure = Check(command, flags, offset, length), .reads = command == Command::kRead};
  if (request.failure == Failure::kNone && command != Command::kFlush)
    request.pages = {offset / kPageSize, (offset + length) / kPageSize};
  if (request.reads && !StartRead(request)) return false;
  free_.pop_back();
  input_ = rest;
  if (command == Command::kWrite) {
    writing_ = &request;
    payload_left_ = length;
  } else if (!request.reads) {
    volume_.Discard(request.pages);
    Answer(request);
  }
  return true;
}

bool Connection::StartRead(Request& request) {
  using enum SwapVolume::Read;
  const uint64_t tag = first_tag_ + static_cast<uint64_t>(&request - requests_.data());
  const SwapVolume::Read read = held_pages_ + request.pages.size() > most_held_pages_
                                    ? kLater
                                    : volume_.StartRead(request.pages, tag, request.stored);
  if (read == kFetching) held_pages_ += request.pages.size();
  if (read == kFailed) request.failure = Failure::kIo;
  if (read == kFailed || read == kZeros) Answer(request);
  if (read == kFetching) ++fetching_;
  blocked_ = read == kLater;
  return !blocked_;
}

bool Connection::TakePayload(Time now) {
  using enum SwapVolume::Write;
  Request& request = *writing_;
  while (payload_left_ > 0) {
    const size_t size = std::min<uint64_t>(payload_left_, kPageSize);
    if (input_.size() < size) return false;
    if (request.failure == Failure::kNone) {
      const SwapVolume::Write write =
          volume_.StartWrite(request.pages.end - payload_left_ / kPageSize, input_.first<kPageSize>(), now);
      blocked_ = write == kLater;
      if (blocked_) return false;
      if (write == kFailed) request.failure = Failure::kNoSpace;
      request.stores = request.stores || write == kStored;
    }
    input_ = input_.subspan(size);
    payload_left_ -= size;
  }
  writing_ = nullptr;
  if (request.failure != Failure::kNone) volume_.Spoil(request.pages);
  const bool waits = request.stores && request.failure == Failure::kNone;
  waits ? unconfirmed_.push_back(&request) : Answer(request);
  return true;
}

void Connection::OnArrival(const Arrival& arrival) {
  Request& request = requests_.at(arrival.tag - first_tag_);
  --fetching_;
  request.arrival = arrival;
  if (!arrival.lost.empty()) request.failure = Failure::kIo;
  Answer(request);
}

void Connection::Answer(Request& request) {
  Put(request.reply.begin(), kSimpleReplyMagic, request.failure, request.cookie);
  answered_.push_back(&request);
}

// Leaves out the first `skip` bytes.
void Connection::AddReply(const Request& request, size_t skip) {
  const auto add = [&](const std::byte* bytes, size_t size) {
    const size_t skipped = std::min(skip, size);
    skip -= skipped;
    auto* const begin = const_cast<std::byte*>(bytes) + skipped;
    if (skipped == size) return;
    if (parts_.empty() || static_cast<std::byte*>(parts_.back().iov_base) + parts_.back().iov_len != begin)
      parts_.push_back({begin, 0});
    parts_.back().iov_len += size - skipped;
  };
  add(request.reply.data(), request.reply.size());
  if (request.reply_bytes() == request.reply.size()) return;
  for (size_t i = 0, fetched = 0; i < request.pages.size(); ++i)
    add(request.stored[i] ? &request.arrival->bytes[fetched++ * kPageSize] : kZeros.data(), kPageSize);
}

void Connection::Forget(Request& request) {
  if (request.arrival) {
    volume_.store().Recycle(*request.arrival);
    held_pages_ -= request.pages.size();
  }
  free_.push_back(&request);
}

bool Connection::Send(Time now) {
  using enum SwapVolume::Verdict;
  if (const SwapVolume::Verdict verdict = unconfirmed_.empty() ? kWait : volume_.JudgeWrites(now);
      verdict != kWait) {
    for (Request* request : unconfirmed_) {
      if (verdict == kFail) volume_.Spoil(request->pages);
      if (verdict == kFail) request->failure = Failure::kNoSpace;
      Answer(*request);
    }
    unconfirmed_.clear();
  }
  if (broken_ && writing_ != nullptr) Forget(*std::exchange(writing_, nullptr));
  if (answered_.empty()) return false;

  parts_.clear();
  for (const Request* request : answered_) {
    if (parts_.size() + SwapVolume::kMostReadPages + 1 > IOV_MAX) break;
    AddReply(*request, parts_.empty() ? sent_bytes_ : 0);
  }
  const msghdr message{.msg_iov = parts_.data(), .msg_iovlen = parts_.size()};
  const ssize_t sent = broken_ ? 0 : sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return false;
  if (sent < 0) Break();
  sent_bytes_ += static_cast<size_t>(std::max<ssize_t>(sent, 0));
  auto done = answered_.begin();
  for (; done != answered_.end() && (broken_ || sent_bytes_ >= (*done)->reply_bytes()); ++done) {
    sent_bytes_ = broken_ ? 0 : sent_bytes_ - (*done)->reply_bytes();
    Forget(**done);
  }
  answered_.erase(answered_.begin(), done);
  return true;
}

}  // namespace farheap::nbd
