#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cluster/worker.h"
#include "common/os/mapping.h"
#include "common/os/poller.h"
#include "fabric/connection.h"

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
  // Some server has answered a request for a slab, or has other room than before.
  virtual void OnCapacityChanged() = 0;

 protected:
  ~ServerEvents() = default;
};

// What all of a store's servers have in common.
struct ServerContext {
  ServerEvents& events;
  std::shared_ptr<TaskQueue> completions;
  // Shared, because an attempt to connect may outlive the store.
  std::shared_ptr<Mapping> buffers;
  fabric::ConnectOptions options;
  Duration patience{};
  bool private_server = false;
  // Watches all that can wake the store.
  Poller poller;
  std::vector<std::unique_ptr<RemoteServer>> servers;
};

// One address where a memserver may be, and the session there, through breaks and resumptions.
class RemoteServer {
 public:
  enum class State : uint8_t {
    kAbsent,  // No session: not reached yet, or lost.
    kUp,
    kReconnecting,
    kAlias,  // Another address of a server that is in use.
  };

  RemoteServer(ServerContext& context, fabric::Url url, std::string name);

  const fabric::Url& url() const { return url_; }
  // Whether it may still keep slabs for a session that broke while it held none.
  bool Unsettled(Time now) const { return empty_session_ && now < give_up_at_; }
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
  bool dialing() const { return dialing_; }
  // Why the last attempt to connect failed, if it did.
  const std::optional<Error>& failure() const { return failure_; }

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

  // Slabs that are granted and not yet used, and those asked for.
  size_t spare_slabs() const { return spares_.size(); }
  size_t asked_slabs() const { return asked_slabs_; }
  size_t granted_slabs() const { return granted_slabs_; }
  fabric::SlabId TakeSpare();
  void Release(fabric::SlabId slab);
  // What it says that it could grant beyond the slabs asked for, in whole slabs.
  uint64_t FreeBytes() const;
  uint64_t capacity_bytes() const { return reported_.capacity_bytes; }
  // After a refusal it is not asked again before this.
  Time ask_after() const { return ask_after_; }

  bool busy() const { return open_transfers_ + asked_slabs_ > 0 || unsent_; }
  void Poll(Time now);
  // Keeps the deadlines. Opens a new session only if `may_connect`.
  void Tick(Time now, bool may_connect);
  // When Tick or Poll next has work. A new session is worth waking for only if `may_connect`.
  Time PrepareToSleep(Time now, bool may_connect);
  // Makes an alias worth trying again.
  void Reconsider();

 private:
  bool WantsSession(Time now, bool may_connect) const {
    return state_ == State::kAbsent && (may_connect || Unsettled(now));
  }
  void Complete(const fabric::Completion& completion, Time now);
  void Listen(Time now);
  void Dial(Time now);
  void Answered(Result<std::unique_ptr<fabric::Connection>> outcome, bool resuming);
  void Failed(const Error& error, Time now);
  void Adopt(std::unique_ptr<fabric::Connection> connection, Time now);
  void Break(const Error& error, Time now);
  void Lose(const std::string& cause, Time now);

  ServerContext& context_;
  const fabric::Url url_;
  const std::string name_;
  State state_ = State::kAbsent;
  std::unique_ptr<fabric::Connection> connection_;
  fabric::ServerState reported_;
  size_t open_transfers_ = 0;
  bool unsent_ = false;
  bool stuck_ = false;
  std::optional<Time> deprioritized_until_;

  std::vector<fabric::SlabId> spares_;
  std::vector<fabric::SlabId> owed_;  // To be released once the session is resumed.
  size_t asked_slabs_ = 0;
  size_t granted_slabs_ = 0;
  Time ask_after_;

  std::shared_ptr<const fabric::ResumeToken> resume_token_;
  std::shared_ptr<const fabric::ResumeToken> empty_session_;  // Broke while it held no slab.
  std::optional<Error> failure_;
  bool dialing_ = false;
  bool ever_up_ = false;
  Time dial_at_;
  Duration backoff_{};
  Time troubled_since_;
  Time give_up_at_;
  Duration patience_left_{};
  // Until then, or the first transfer, a resumed connection has not shown that it works.
  Time on_trial_until_;
};

}  // namespace farheap::client
