#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "common/base/clock.h"
#include "common/os/poller.h"
#include "common/os/spin_policy.h"
#include "fabric/key.h"
#include "memserver/listener.h"
#include "memserver/sessions/peer.h"
#include "memserver/sessions/session_table.h"

namespace farheap::memserver {

// The event loop: accepts connections, gives each its turns, and ends the ones whose time is up.
class Server {
 public:
  // The most connections that have not yet proved themselves. One more displaces the oldest.
  static constexpr size_t kMaxStrangers = 1024;

  // `sessions` must outlive the server.
  Server(SessionTable& sessions, std::optional<fabric::Key> key, Poller poller);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Call before Turn, if the pool has threads.
  Status WatchBackground();
  Status AddListener(std::unique_ptr<Listener> listener);
  // Has Turn call `ready` whenever `fd` is readable.
  Status AddReader(int fd, std::function<void()> ready);

  // Waits for work, until `latest` at most, and does some.
  void Turn(std::optional<Time> latest);

 private:
  // The top byte of a token says what its event is about, and the rest says which.
  enum class Source : uint8_t { kPeer, kListener, kReader, kProcess, kBackground };
  struct Entry {
    std::unique_ptr<Peer> peer;
    uint32_t interest = EPOLLIN;
  };

  static uint64_t Token(Source source, uint64_t which);
  void Dispatch(uint64_t token, Time now);
  void Accept(size_t listener, Time now);
  void Serve(PeerId id, Time now);
  Status UpdateInterest(PeerId id, Entry& entry);
  void Drop(PeerId id, const Error& reason, Time now);
  void Close(PeerId id);
  void CloseRestOfDomain(PeerId own);
  void StartGrace(ClientSession& session, const Error& reason, Time now);
  void Sweep(Time now);
  void SweepBy(std::optional<Time> when);
  void Broadcast();
  void Complain(const std::string& message, Time now);

  PeerContext host_;
  Poller poller_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::vector<std::function<void()>> readers_;
  std::map<PeerId, Entry> peers_;
  std::set<PeerId> strangers_;  // Oldest first.
  std::set<PeerId> waiting_;    // For background work.
  uint64_t last_peer_ = 0;
  std::optional<Time> next_sweep_;
  wire::Capacity broadcast_;
  SpinPolicy spin_{std::chrono::microseconds(100)};  // After a read over TCP.
  Time next_complaint_;
};

}  // namespace farheap::memserver
