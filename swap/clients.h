#pragma once

#include <array>
#include <memory>

#include "common/os/poller.h"
#include "swap/nbd/connection.h"

namespace farheap::swap {

// The volume's connections.
class Clients {
 public:
  Clients(SwapVolume& volume, Poller& poller) : volume_(volume), poller_(poller) {}

  // A client beyond the sixteenth is turned away.
  void Add(Fd socket, bool shakes_hands);
  // Does all that can be done without waiting, for the store too. True if anything happened.
  bool Serve(Time now);
  // Returns the longest that the sleep may last.
  std::optional<Duration> PrepareToSleep();
  // The poller has seen the end of this socket.
  void OnHangUp(int socket);
  // Do not call Serve afterwards.
  void CloseAll() { clients_ = {}; }

  // A client that has left does not count, even while its requests are open.
  bool empty() const;
  bool fetching() const;

 private:
  struct Client {
    std::unique_ptr<nbd::Connection> connection;
    std::optional<uint32_t> interest;  // Nothing while the poller does not have it.
  };

  SwapVolume& volume_;
  Poller& poller_;
  std::array<Client, 16> clients_;
};

}  // namespace farheap::swap
