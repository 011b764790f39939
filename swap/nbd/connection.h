#pragma once

#include <sys/uio.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "common/os/fd.h"
#include "swap/nbd/handshake.h"
#include "swap/volume.h"

namespace farheap::nbd {

// One client of the volume. Requests are answered as they finish, in any order. No call waits, and none
// allocates once the handshake is over.
class Connection {
 public:
  static constexpr size_t kMostRequests = 256;

  // The tags of its fetches start at `first_tag`. The kernel makes no handshake.
  Connection(swap::SwapVolume& volume, Fd socket, uint64_t first_tag, bool shakes_hands);

  // These two return true if they got anywhere.
  bool Receive(Time now);
  bool Send(Time now);
  void OnArrival(const Arrival& arrival);
  // The client has gone, or is to be dropped. Its fetches still have to arrive.
  void Break() { broken_ = true; }

  int fd() const { return socket_.get(); }
  // The events of epoll that it waits for.
  uint32_t interest() const;
  // Whether it has to be called again after a moment even if nothing happens.
  bool waits_for_time() const { return blocked_ || !unconfirmed_.empty() || handshake_; }
  bool broken() const { return broken_; }
  bool fetching() const { return fetching_ > 0; }
  bool ended() const { return broken_ || closing_; }
  bool finished() const { return ended() && free_.size() == kMostRequests; }

 private:
  struct Request {
    uint64_t cookie = 0;
    swap::Pages pages;
    Failure failure = Failure::kNone;
    bool reads = false;
    bool stores = false;  // It has written a page that is not zeros.
    swap::SwapVolume::StoredPages stored;
    std::optional<Arrival> arrival;
    std::array<std::byte, kSimpleReplyBytes> reply{};

    size_t reply_bytes() const {
      return reply.size() + (reads && failure == Failure::kNone ? pages.size() * kPageSize : 0);
    }
  };

  bool Fill();
  void ShakeHands(Time now);
  // These two return false if they need more input, or are blocked.
  bool StartRequest();
  bool TakePayload(Time now);
  Failure Check(Command command, uint16_t flags, uint64_t offset, uint32_t length) const;
  bool StartRead(Request& request);
  void Answer(Request& request);
  void AddReply(const Request& request, size_t skip);
  void Forget(Request& request);

  swap::SwapVolume& volume_;
  const Fd socket_;
  const uint64_t first_tag_;
  const size_t most_held_pages_;
  std::optional<Handshake> handshake_;
  Time greeted_at_;

  std::vector<std::byte> buffer_;
  std::span<const std::byte> input_;  // The part of the buffer that has not been taken.

  std::array<Request, kMostRequests> requests_;
  std::vector<Request*> free_;
  Request* writing_ = nullptr;  // Its payload comes next.
  uint64_t payload_left_ = 0;
  std::vector<Request*> unconfirmed_;
  std::vector<Request*> answered_;
  size_t sent_bytes_ = 0;  // Of the first answer.
  std::vector<iovec> parts_;
  size_t fetching_ = 0;
  size_t held_pages_ = 0;  // Of reads that are being fetched or sent.

  bool blocked_ = false;  // The next request or page has to wait.
  bool closing_ = false;  // No more requests are taken.
  bool broken_ = false;
};

}  // namespace farheap::nbd
