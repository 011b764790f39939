#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <thread>

#include "common/os/fd.h"

namespace farheap::testing {

// The network between a client and one server on loopback, with the faults that a network has.
class Proxy {
 public:
  enum class Link : uint8_t {
    kUp,
    kCut,     // Connections are reset, and new ones too.
    kSilent,  // Nothing passes. What was sent meanwhile is delivered late, once the link is up again.
  };

  Proxy();
  ~Proxy();

  uint16_t port() const { return port_; }
  // Zero means that nothing listens.
  void Target(uint16_t port) { target_ = port; }
  void Set(Link link) { link_ = link; }
  // Added to each of the server's replies.
  void Delay(std::chrono::milliseconds delay) { delay_ = delay; }
  // Resets a connection as soon as the server has sent this much on it. Zero means never.
  void LimitReplies(size_t bytes) { reply_limit_ = bytes; }

 private:
  struct Pair;

  void Accept();
  void Carry(Pair& pair, bool replies);

  Fd listener_;
  uint16_t port_ = 0;
  std::atomic<uint16_t> target_ = 0;
  std::atomic<Link> link_ = Link::kUp;
  std::atomic<std::chrono::milliseconds> delay_{};
  std::atomic<size_t> reply_limit_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread acceptor_;
};

}  // namespace farheap::testing
