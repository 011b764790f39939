#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cluster/reconnector.h"
#include "common/os/poller.h"

namespace farheap::client {

class RemoteServer;

// What servers tell the store. All of it is called from the event loop.
class ServerEvents {
 public:
  virtual void OnRead(uint64_t tag) = 0;
  virtual void OnWritten(uint64_t tag) = 0;
  // Every open read and write on this server has failed.
  virtual void OnBroken(const RemoteServer& server) = 0;
  // Its slabs are gone for good. `cause` continues a sentence that starts with the server's name.
  virtual void OnLost(const RemoteServer& server, const std::string& cause) = 0;
  // Some server has changed in whether it is up, draining or responsive.
  virtual void OnHealthChanged() = 0;
  // Some server has answered a request for a slab, or reports another amount of free memory.
  virtual void OnCapacityChanged() = 0;

 protected:
  ~ServerEvents() = default;
};

// What all of a store's servers have in common.
struct ServerContext {
  ServerEvents& events;
  DialContext dial;
  bool private_server = false;
  // Watches all that can wake the store.
  Poller poller;
  std::vector<std::unique_ptr<RemoteServer>> servers;
  bool warned_of_grace = false;
};

// One address where a memserver may be, and the session there, through breaks and resumptions.
// A session moves to another address of its server by swapping addresses with the alias that has it.
class RemoteServer {
 public:
  enum class State : uint8_t {
    kAbsent,  // No session: not reached yet, or lost.
    kUp,
    kReconnecting,
    kAlias,  // Another address of a server that is in use.
  };

  RemoteServer(ServerContext& context, fabric::Url url, std::string name)
      : context_(context), url_(std::move(url)), name_(std::move(name)), reconnector_(context.dial) {}

  const fabric::Url& url() const { return url_; }
  const Reconnector& reconnector() const { return reconnector_; }
  const std::string& name() const { return name_; }
  State state() const { return state_; }
  std::string_view Describe() const;
  bool up() const { return state_ == State::kUp; }
  bool draining() const { return up() && reported_.draining; }
  // Whether its slabs may take new pages.
  bool accepting() const { return up() && !reported_.draining; }
  // Whether it can also be expected to answer a request for a slab.
  bool lending() const { return accepting() && reported_.responsive; }
  // Since when it has been reconnecting, or unresponsive.
  Time troubled_since() const { return troubled_since_; }
  bool cannot_lend() const { return up() && reported_.cannot_lend; }
  bool dialing() const { return reconnector_.dialing(); }
  const std::optional<Error>& failure() const { return reconnector_.failure(); }

  // Whether reads should prefer other servers.
  bool deprioritized() const { return deprioritized_until_.has_value(); }
  std::optional<Time> deprioritized_until() const { return deprioritized_until_; }
  void Deprioritize(Time until) {
    deprioritized_until_ = std::max(until, deprioritized_until_.value_or(until));
  }

  // These need a server that is up.
  void Read(fabric::RemoteAddress from, std::span<std::byte> into, uint64_t tag, fabric::Priority priority) {
    ++open_transfers_;
    connection_->Read(from, into, tag, priority);
  }
  void Write(fabric::RemoteAddress to, std::span<const std::byte> from, uint64_t tag) {
    ++open_transfers_;
    connection_->Write(to, from, tag);
  }
  void AskForSlab();
  void ReportStuck(bool stuck);
  void Reserve(size_t slabs);

  // Slabs that are granted and not yet used, and those asked for.
  size_t spare_slabs() const { return spares_.size(); }
  size_t asked_slabs() const { return asked_slabs_; }
  size_t granted_slabs() const { return granted_slabs_; }
  bool can_reserve() const { return reported_.can_reserve; }
  bool reserving() const { return reserving_; }
  // Those in use included.
  size_t reserved_slabs() const { return accepting() ? reported_.reserved_slabs : 0; }
  fabric::SlabId TakeSpare();
  void Release(fabric::SlabId slab);
  // What it says that it could grant beyond the slabs asked for, in whole slabs.
  uint64_t FreeBytes() const;
  uint64_t capacity_bytes() const { return reported_.capacity_bytes; }
  // After a refusal it is not asked again before this.
  Time ask_after() const { return ask_after_; }

  bool busy() const { return open_transfers_ + asked_slabs_ > 0 || unsent_ || reserving_; }
  void Poll(Time now);
  // Does what is due by `now`. Opens a new session only if `may_connect`.
  void Tick(Time now, bool may_connect);
  // When Tick or Poll next has work. A new session is worth waking for only if `may_connect`.
  Time PrepareToSleep(Time now, bool may_connect);

  // Whether the membership has this address. If not, it is used while it lasts, and not looked for after
  // that.
  bool listed = false;

 private:
  bool WantsSession(Time now, bool may_connect) const {
    return state_ == State::kAbsent && (may_connect || reconnector_.Unsettled(now));
  }
  void Complete(const fabric::Completion& completion, Time now);
  void ReadServerState(Time now);
  // Warns of a long break, and gives the server up when the patience has run out.
  void ReviewBreak(Time now);
  void OnDialed(DialResult result);
  void Failed(const Error& error, Time now);
  void Warn();
  void Adopt(std::unique_ptr<fabric::Connection> connection, Time now);
  void Disconnect(const Error& error, Time now);
  void Break(const Error& error, Time now);
  void Lose(const std::string& cause, Time now, bool held_nothing = false);

  bool IsAliasOf(const RemoteServer& holder) const;
  // The one whose address has been tried least recently, or null.
  RemoteServer* NextAlias() const;
  void SwapAddresses(RemoteServer& alias, Time now);
  // For an alias: takes the session from a TCP address of its server, if that costs little.
  void DrawSessionToRdma(Time now);
  // Has the addresses that failed during a resume be tried like any server that is down.
  void DoubtFailedAddresses();

  ServerContext& context_;
  fabric::Url url_;
  std::string name_;
  State state_ = State::kAbsent;
  std::unique_ptr<fabric::Connection> connection_;
  fabric::ServerState reported_;
  size_t open_transfers_ = 0;
  bool unsent_ = false;
  bool stuck_ = false;
  bool reserving_ = false;
  std::optional<size_t> reservation_;  // As last confirmed. Nothing if none was ever asked for.
  std::optional<Time> deprioritized_until_;

  std::vector<fabric::SlabId> spares_;
  std::vector<fabric::SlabId> pending_releases_;  // To be released once the session is resumed.
  size_t asked_slabs_ = 0;
  size_t granted_slabs_ = 0;
  Time ask_after_;

  Reconnector reconnector_;
  bool ever_up_ = false;
  Time troubled_since_;
  bool warned_cannot_lend_ = false;
  bool warned_of_break_ = false;

  Time left_at_;           // Of an alias: when the session gave this address up, if it has.
  fabric::Url worked_at_;  // Where the session was last connected.
  std::string broke_;      // Why it is not now. That is logged if it goes on elsewhere.
  Time move_after_;
  size_t granted_over_tcp_ = 0;
};

}  // namespace farheap::client
