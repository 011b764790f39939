#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/os/poller.h"

namespace farheap {

// Answers one short request on each connection to a listening socket, from inside somebody else's event
// loop. It never blocks, and what its peers can cost is bounded in number, bytes and time.
class RequestServer {
 public:
  // Maps a request, less its terminator, to the whole reply.
  using Handler = std::function<std::string(std::string_view)>;

  struct Rules {
    std::string terminator;
    size_t longest_request = 0;
    // A peer that has not been answered this long after it connected is dropped.
    Duration patience = std::chrono::seconds(5);
    // If set, decides whether the peer of a new connection may send a request.
    std::function<bool(int socket)> admit;
  };

  // One more peer than this pushes out the oldest.
  static constexpr size_t kMostPeers = 32;

  // `listener` is a non-blocking socket that already listens.
  static Result<RequestServer> Create(Fd listener, Rules rules);

  // Readable when Serve has work, and never while there are no peers.
  int fd() const { return poller_.fd(); }
  void Serve(const Handler& handler);

 private:
  struct Peer {
    Fd socket;
    Time deadline;
    std::string request;
    std::string unsent;
    bool answered = false;
  };
  using PeerList = std::list<Peer>;

  RequestServer(Fd listener, Poller poller, Fd timer, Rules rules)
      : listener_(std::move(listener)),
        poller_(std::move(poller)),
        timer_(std::move(timer)),
        rules_(std::move(rules)) {}
  void Accept(const Handler& handler);
  // These return false when there is no more to do for the peer.
  bool Advance(Peer& peer, const Handler& handler);
  bool Receive(Peer& peer, const Handler& handler);
  PeerList::iterator Drop(PeerList::iterator peer);
  void SetTimer();

  Fd listener_;
  Poller poller_;
  Fd timer_;
  Rules rules_;
  PeerList peers_;  // Oldest first.
  bool accept_failed_ = false;
};

}  // namespace farheap
