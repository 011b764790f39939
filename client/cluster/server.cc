#include "client/cluster/server.h"

#include <algorithm>
#include <array>

#include "common/base/log.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap::client {
namespace {

constexpr Duration kPauseAfterRefusal = std::chrono::milliseconds(250);
constexpr Duration kLongBreak = std::chrono::seconds(30);

}  // namespace

std::string_view RemoteServer::Describe() const {
  if (state_ == State::kReconnecting) return "reconnecting";
  if (!up()) return ever_up_ ? "lost" : failure() ? "unreachable" : "connecting";
  if (reported_.draining) return "draining";
  return reported_.responsive ? "up" : "unresponsive";
}

void RemoteServer::AskForSlab() {
  ++asked_slabs_;
  connection_->Grant(0);
}

void RemoteServer::Reserve(size_t slabs) {
  reserving_ = unsent_ = true;
  reservation_ = reservation_.value_or(0);
  connection_->Reserve(static_cast<uint32_t>(slabs));
}

void RemoteServer::ReportStuck(bool stuck) {
  if (std::exchange(stuck_, stuck) == stuck) return;
  connection_->ReportStuck(stuck);
  unsent_ = true;
}

fabric::SlabId RemoteServer::TakeSpare() {
  const fabric::SlabId slab = spares_.back();
  spares_.pop_back();
  return slab;
}

void RemoteServer::Release(fabric::SlabId slab) {
  if (!up()) return pending_releases_.push_back(slab);
  connection_->Release(slab);
  --granted_slabs_;
  unsent_ = true;
}

uint64_t RemoteServer::FreeBytes() const {
  const uint64_t slabs = accepting() ? reported_.free_bytes / fabric::kSlabBytes : 0;
  return (slabs - std::min<uint64_t>(slabs, asked_slabs_)) * fabric::kSlabBytes;
}

void RemoteServer::Poll(Time now) {
  // Clearing this on every call would cost more than a poll that finds nothing.
  thread_local std::array<fabric::Completion, 64> done;
  for (size_t count = done.size(); count == done.size();) {
    unsent_ = false;
    const Result<size_t> polled = connection_->Poll(done);
    if (!polled) return Break(polled.error(), now);
    count = *polled;
    for (size_t i = 0; i < count; ++i) Complete(done[i], now);
  }
  ReadServerState(now);
}

void RemoteServer::Complete(const fabric::Completion& completion, Time now) {
  using Kind = fabric::Completion::Kind;
  if (completion.kind == Kind::kRead || completion.kind == Kind::kWritten) {
    --open_transfers_;
    reconnector_.OnTransferDone();
    if (completion.kind == Kind::kRead) return context_.events.OnRead(completion.tag);
    return context_.events.OnWritten(completion.tag);
  }
  if (completion.kind == Kind::kReserved) {
    reserving_ = false;
    reservation_ = connection_->server().reserved_slabs;
    return context_.events.OnCapacityChanged();
  }
  --asked_slabs_;
  if (completion.kind == Kind::kGranted) {
    ++granted_slabs_;
    if (url_.scheme == fabric::Scheme::kTcp) ++granted_over_tcp_;
    spares_.push_back(completion.slab);
  } else {
    ask_after_ = now + kPauseAfterRefusal;
    if (connection_->server().cannot_lend && !std::exchange(warned_cannot_lend_, true))
      Log(Format("memory server {} has room but cannot register or allocate it; its log says why", name_));
  }
  context_.events.OnCapacityChanged();
}

void RemoteServer::ReadServerState(Time now) {
  const fabric::ServerState before = std::exchange(reported_, connection_->server());
  while (reported_.draining && !spares_.empty()) Release(TakeSpare());
  if (before.responsive && !reported_.responsive) troubled_since_ = now;
  if (before.draining != reported_.draining || before.responsive != reported_.responsive) {
    context_.events.OnHealthChanged();
  } else if (before.free_bytes != reported_.free_bytes) {
    context_.events.OnCapacityChanged();
  }
}

void RemoteServer::Tick(Time now, bool may_connect) {
  if (deprioritized_until_ && now >= *deprioritized_until_) deprioritized_until_.reset();
  if (state_ == State::kReconnecting) ReviewBreak(now);
  DrawSessionToRdma(now);
  const bool wanted = state_ == State::kReconnecting || WantsSession(now, may_connect);
  if (!wanted || now < reconnector_.next_attempt()) return;
  const Status started = reconnector_.Dial(url_, state_ == State::kReconnecting && NextAlias() != nullptr,
                                           [this](DialResult result) { OnDialed(std::move(result)); });
  if (!started) Failed(started.error(), now);
}

void RemoteServer::ReviewBreak(Time now) {
  const bool over = now >= reconnector_.give_up_at();
  if (!over && (now < troubled_since_ + kLongBreak || std::exchange(warned_of_break_, true))) return;
  const std::string patience = FormatDuration(reconnector_.patience());
  const std::string cause = WithoutCure(failure()->message);
  if (!over) {
    Log(Format("memory server {} is out of reach ({}); it is waited for while it may have the pages", name_,
               cause));
  } else if (context_.dial.patience) {
    Lose(Format("did not come back within the {} of --patience ({})", patience, cause), now);
  } else {
    Lose(Format("did not come back within {}, which is longer than its --grace ({})", patience, cause), now);
  }
}

Time RemoteServer::PrepareToSleep(Time now, bool may_connect) {
  if (up()) {
    const std::optional<Duration> limit = unsent_ ? Duration::zero() : connection_->PrepareToSleep();
    return limit ? now + *limit : Time::max();
  }
  const Time dial_at = reconnector_.next_attempt();
  if (state_ == State::kReconnecting) return std::min(dial_at, reconnector_.give_up_at());
  return WantsSession(now, may_connect) ? dial_at : Time::max();
}

void RemoteServer::OnDialed(DialResult result) {
  const Time now = context_.dial.environment.clock();
  if (!result) return Failed(result.error(), now);
  const bool resuming = state_ == State::kReconnecting;
  const auto same_server = [&](const std::unique_ptr<RemoteServer>& other) {
    return (other->up() || other->state_ == State::kReconnecting) &&
           other->reported_.incarnation == (*result)->server().incarnation;
  };
  const auto holder = resuming ? context_.servers.end() : std::ranges::find_if(context_.servers, same_server);
  if (holder == context_.servers.end()) return Adopt(std::move(*result), now);
  state_ = State::kAlias;
  reported_.incarnation = (*holder)->reported_.incarnation;
  left_at_ = {};
}

void RemoteServer::Failed(const Error& error, Time now) {
  reconnector_.OnFailed(error, now);
  if (state_ != State::kReconnecting) return;
  RemoteServer* alias = NextAlias();
  // Another address may have passed to another server, so its word is not taken for this one's.
  if (error.code == ESTALE && (url_ == worked_at_ || alias == nullptr)) {
    Lose("has restarted, or its --grace ran out", now);
  } else if (context_.private_server && error.code != ETIMEDOUT) {
    Lose("has died", now);
  } else if (alias != nullptr) {
    SwapAddresses(*alias, now);
  }
}

void RemoteServer::Adopt(std::unique_ptr<fabric::Connection> connection, Time now) {
  if (const Status added = context_.poller.Add(connection->wake_fd()); !added) {
    const Error error =
        SystemError("cannot watch " + name_, added.error().code, "raise fs.epoll.max_user_watches");
    if (state_ == State::kReconnecting) connection->Break();
    return Failed(error, now);
  }
  reconnector_.OnConnected(now);
  connection_ = std::move(connection);
  reported_ = connection_->server();
  // A session keeps its room through a break, but does not say how much that is.
  if (reservation_ && can_reserve()) Reserve(*reservation_);
  state_ = State::kUp;
  ever_up_ = true;
  Warn();
  DoubtFailedAddresses();
  worked_at_ = url_;
  if (url_.scheme == fabric::Scheme::kRdma) granted_over_tcp_ = 0;
  if (stuck_) connection_->ReportStuck(true);
  for (const fabric::SlabId slab : std::exchange(pending_releases_, {})) Release(slab);
  context_.events.OnHealthChanged();
}

void RemoteServer::Warn() {
  if (const std::string cause = std::exchange(broke_, {}); !cause.empty() && url_ != worked_at_)
    Log(Format("{}; going on through {}", cause, name_));
  const Duration patience = context_.dial.patience.value_or(Duration());
  if (patience <= reported_.grace || context_.private_server || std::exchange(context_.warned_of_grace, true))
    return;
  Log(
      Format("--patience is {}, but memory server {} keeps a disconnected client's pages for only {}; raise "
             "its --grace",
             FormatDuration(patience), name_, FormatDuration(reported_.grace)));
}

void RemoteServer::Disconnect(const Error& error, Time now) {
  context_.poller.Remove(connection_->wake_fd());
  reconnector_.OnBroken(*connection_, error, std::exchange(open_transfers_, 0) > 0, now);
  connection_.reset();
  state_ = State::kReconnecting;
  asked_slabs_ = 0;
  unsent_ = reserving_ = false;
  troubled_since_ = now;
  warned_of_break_ = false;
  context_.events.OnHealthChanged();
  context_.events.OnBroken(*this);
}

void RemoteServer::Break(const Error& error, Time now) {
  const bool never_worked = reconnector_.OnTrial(now);
  Disconnect(error, now);
  // As after a drain: there is nothing to resume, so nothing should wait for it.
  if (granted_slabs_ == 0) return Lose("has gone", now, /*held_nothing=*/true);
  broke_ = Format("the connection to memory server {} broke ({})", name_, WithoutCure(error.message));
  // An address that has worked is tried again first, since another adapter would have to register all the
  // memory again.
  if (RemoteServer* alias = NextAlias(); alias != nullptr && never_worked) SwapAddresses(*alias, now);
}

void RemoteServer::Lose(const std::string& cause, Time now, bool held_nothing) {
  state_ = State::kAbsent;
  reconnector_.GiveUp(held_nothing, now);
  spares_.clear();
  pending_releases_.clear();
  granted_slabs_ = 0;
  // A session that held nothing may still be resumed, and then has its room.
  if (reservation_ && !held_nothing) reservation_ = 0;
  stuck_ = false;
  broke_.clear();
  granted_over_tcp_ = 0;
  // Another address of this server may still lead to it.
  for (const auto& other : context_.servers) {
    if (other->state_ == State::kAlias) other->state_ = State::kAbsent;
  }
  context_.events.OnLost(*this, cause);
  context_.events.OnHealthChanged();
}

}  // namespace farheap::client
