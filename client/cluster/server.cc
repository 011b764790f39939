#include "client/cluster/server.h"

#include <algorithm>
#include <array>

#include "common/text/number.h"

namespace farheap::client {
namespace {

using std::chrono::milliseconds;

constexpr Duration kFirstBackoff = milliseconds(20);
constexpr Duration kLongestResumeBackoff = milliseconds(500);
constexpr Duration kLongestConnectBackoff = milliseconds(3000);
constexpr Duration kPauseAfterRefusal = milliseconds(250);

// A message's step and cause, without the cure, for quoting in a message that has its own.
std::string WithoutCure(const Error& error) { return error.message.substr(0, error.message.find("; ")); }

// A session that broke while it held nothing may still have slabs on the server, from grants and releases
// that the break cut short. Taking it up frees them, where a new session would leave them there for the whole
// grace.
Result<std::unique_ptr<fabric::Connection>> Reopen(const fabric::Url& url,
                                                   const fabric::ConnectOptions& options,
                                                   std::span<std::byte> buffers,
                                                   const fabric::ResumeToken* empty) {
  if (empty != nullptr) {
    auto resumed = fabric::Resume(url, options, buffers, *empty);
    if (resumed || resumed.error().code != ESTALE) return resumed;
  }
  return fabric::Connect(url, options, buffers);
}

}  // namespace

RemoteServer::RemoteServer(ServerContext& context, fabric::Url url, std::string name)
    : context_(context), url_(std::move(url)), name_(std::move(name)) {}

std::string_view RemoteServer::Describe() const {
  if (state_ == State::kReconnecting) return "reconnecting";
  if (!up()) return ever_up_ ? "lost" : failure_ ? "unreachable" : "connecting";
  if (reported_.draining) return "draining";
  return reported_.responsive ? "up" : "unresponsive";
}

void RemoteServer::AskForSlab() {
  ++asked_slabs_;
  connection_->Grant(0);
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
  if (!up()) return owed_.push_back(slab);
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
  Listen(now);
}

void RemoteServer::Complete(const fabric::Completion& completion, Time now) {
  using Kind = fabric::Completion::Kind;
  if (completion.kind == Kind::kRead || completion.kind == Kind::kWritten) {
    --open_transfers_;
    on_trial_until_ = {};
    if (completion.kind == Kind::kRead) return context_.events.OnRead(completion.tag);
    return context_.events.OnWritten(completion.tag);
  }
  --asked_slabs_;
  if (completion.kind == Kind::kGranted) {
    ++granted_slabs_;
    spares_.push_back(completion.slab);
  } else {
    ask_after_ = now + kPauseAfterRefusal;
  }
  context_.events.OnCapacityChanged();
}

void RemoteServer::Listen(Time now) {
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
  if (state_ == State::kReconnecting && now >= give_up_at_) {
    Lose("did not come back within the " + FormatDuration(context_.patience) + " of --patience (" +
             WithoutCure(*failure_) + ")",
         now);
  }
  const bool wanted = state_ == State::kReconnecting || WantsSession(now, may_connect);
  if (wanted && !dialing_ && now >= dial_at_) Dial(now);
}

Time RemoteServer::PrepareToSleep(Time now, bool may_connect) {
  if (up()) {
    const std::optional<Duration> limit = unsent_ ? Duration::zero() : connection_->PrepareToSleep();
    return limit ? now + *limit : Time::max();
  }
  const Time dial_at = dialing_ ? Time::max() : dial_at_;
  if (state_ == State::kReconnecting) return std::min(dial_at, give_up_at_);
  return WantsSession(now, may_connect) ? dial_at : Time::max();
}

void RemoteServer::Reconsider() {
  if (state_ == State::kAlias) state_ = State::kAbsent;
}

void RemoteServer::Dial(Time now) {
  struct Attempt {
    std::shared_ptr<Mapping> buffers;  // First, so that it outlives the connection.
    Result<std::unique_ptr<fabric::Connection>> outcome;
  };
  const Status started =
      RunDetached(context_.completions,
                  [this, url = url_, options = context_.options, buffers = context_.buffers,
                   resume_token = resume_token_, empty = empty_session_]() -> TaskQueue::Task {
                    auto attempt = std::make_shared<Attempt>(Attempt{
                        buffers, resume_token ? fabric::Resume(url, options, buffers->bytes(), *resume_token)
                                              : Reopen(url, options, buffers->bytes(), empty.get())});
                    return [this, attempt, resuming = resume_token != nullptr] {
                      Answered(std::move(attempt->outcome), resuming);
                    };
                  });
  dialing_ = static_cast<bool>(started);
  if (!started) Failed(started.error(), now);
}

void RemoteServer::Answered(Result<std::unique_ptr<fabric::Connection>> outcome, bool resuming) {
  const Time now = Clock::now();
  dialing_ = false;
  if (resuming && state_ != State::kReconnecting) return;  // Too late: its pages were written off.
  if (!outcome) return Failed(outcome.error(), now);
  failure_.reset();
  empty_session_.reset();
  const auto same_server = [&](const std::unique_ptr<RemoteServer>& other) {
    return (other->up() || other->state_ == State::kReconnecting) &&
           other->reported_.incarnation == (*outcome)->server().incarnation;
  };
  if (!resuming && std::any_of(context_.servers.begin(), context_.servers.end(), same_server)) {
    state_ = State::kAlias;
    return;
  }
  Adopt(std::move(*outcome), now);
}

void RemoteServer::Failed(const Error& error, Time now) {
  const bool resuming = state_ == State::kReconnecting;
  failure_ = error;
  backoff_ =
      std::clamp(backoff_ * 2, kFirstBackoff, resuming ? kLongestResumeBackoff : kLongestConnectBackoff);
  dial_at_ = now + backoff_;
  if (!resuming) return;
  if (error.code == ESTALE) {
    Lose("has restarted, or its --grace ran out", now);
  } else if (context_.private_server && error.code != ETIMEDOUT) {
    Lose("has died", now);
  }
}

void RemoteServer::Adopt(std::unique_ptr<fabric::Connection> connection, Time now) {
  if (const Status added = context_.poller.Add(connection->wake_fd()); !added) {
    const Error error =
        SystemError("cannot watch " + name_, added.error().code, "raise fs.epoll.max_user_watches");
    if (resume_token_) connection->Break();
    return Failed(error, now);
  }
  on_trial_until_ = resume_token_ ? now + 3 * context_.options.silence : Time();
  patience_left_ = give_up_at_ - now;
  connection_ = std::move(connection);
  resume_token_.reset();
  reported_ = connection_->server();
  state_ = State::kUp;
  ever_up_ = true;
  if (stuck_) connection_->ReportStuck(true);
  for (const fabric::SlabId slab : std::exchange(owed_, {})) Release(slab);
  context_.events.OnHealthChanged();
}

void RemoteServer::Break(const Error& error, Time now) {
  context_.poller.Remove(connection_->wake_fd());
  resume_token_ = connection_->resume_token();
  connection_.reset();
  state_ = State::kReconnecting;
  failure_ = error;
  const bool failed_trial = std::exchange(open_transfers_, 0) > 0 && now < on_trial_until_;
  asked_slabs_ = 0;
  unsent_ = false;
  // A path that lets handshakes through and no pages, as a wrong MTU does, must use up the patience too.
  if (!failed_trial) {
    patience_left_ = context_.patience;
    backoff_ = {};
  } else if (error.code == ETIMEDOUT) {
    patience_left_ -= context_.options.silence;
  }
  give_up_at_ = now + patience_left_;
  troubled_since_ = now;
  dial_at_ = now + backoff_;
  backoff_ = std::max(backoff_, kFirstBackoff);
  context_.events.OnHealthChanged();
  context_.events.OnBroken(*this);
  // As after a drain: there is nothing to resume, so nothing should wait for it.
  if (granted_slabs_ > 0) return;
  empty_session_ = resume_token_;
  Lose("has gone", now);
}

void RemoteServer::Lose(const std::string& cause, Time now) {
  state_ = State::kAbsent;
  resume_token_.reset();
  spares_.clear();
  owed_.clear();
  granted_slabs_ = 0;
  stuck_ = false;
  backoff_ = {};
  dial_at_ = now;
  for (const auto& other : context_.servers) other->Reconsider();
  context_.events.OnLost(*this, cause);
  context_.events.OnHealthChanged();
}

}  // namespace farheap::client
