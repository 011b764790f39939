#include "client/cluster/reconnector.h"

#include <algorithm>

namespace farheap::client {
namespace {

constexpr Duration kFirstBackoff = std::chrono::milliseconds(20);
constexpr Duration kShortestAttempt = std::chrono::milliseconds(500);
constexpr Duration kLongestResumeBackoff = std::chrono::milliseconds(500);
constexpr Duration kLongestConnectBackoff = std::chrono::milliseconds(3000);
// A server's grace starts only when the server itself has noticed the break.
constexpr Duration kServerNoticesWithin = std::chrono::seconds(30);

DialResult DialAndWait(const DialRequest& request) {
  if (request.session) {
    auto resumed = fabric::Resume(request.url, request.options, request.buffers->bytes(), *request.session);
    if (resumed || resumed.error().code != ESTALE || !request.may_open_new) return resumed;
  }
  return fabric::Connect(request.url, request.options, request.buffers->bytes());
}

}  // namespace

Status DialOnThread(DialRequest request, std::shared_ptr<TaskQueue> queue, DialCallback done) {
  struct Attempt {
    std::shared_ptr<Mapping> buffers;  // First, so that it outlives the connection.
    DialResult result;
  };
  return RunDetached(std::move(queue), [request = std::move(request), done = std::move(done)] {
    auto attempt = std::make_shared<Attempt>(Attempt{request.buffers, DialAndWait(request)});
    return [done, attempt] { done(std::move(attempt->result)); };
  });
}

Time Reconnector::give_up_at() const {
  return dialing_ && progress_->load() != Time()
             ? std::max(give_up_at_, progress_->load() + context_.options.timeout)
             : give_up_at_;
}

Status Reconnector::Dial(const fabric::Url& url, bool hasty, DialCallback done) {
  const bool resuming = resume_token_ != nullptr;
  const auto finish = [this, resuming, done = std::move(done)](DialResult result) {
    dialing_ = false;
    if (resuming && !resume_token_) return;
    if (result) {
      failure_.reset();
      empty_session_.reset();
    }
    done(std::move(result));
  };
  DialRequest request{url, context_.options, context_.buffers, resuming ? resume_token_ : empty_session_,
                      !resuming};
  request.options.progress = progress_ = std::make_shared<std::atomic<Time>>();
  request.options.reached = reached_ = std::make_shared<std::atomic<bool>>();
  if (hasty)
    request.options.timeout = std::min(request.options.timeout, std::max(patience_ / 4, kShortestAttempt));
  dialed_at_ = context_.environment.clock();
  Status started = context_.environment.dial(std::move(request), context_.completions, finish);
  dialing_ = static_cast<bool>(started);
  return started;
}

void Reconnector::OnFailed(const Error& error, Time now) {
  // A server that takes the connection and says nothing is stopped. Its grace does not run meanwhile.
  if (!context_.patience && resume_token_ && error.code == ETIMEDOUT && reached_ && *reached_)
    give_up_at_ = now + patience_;
  failure_ = error;
  backoff_ =
      std::clamp(backoff_ * 2, kFirstBackoff, resume_token_ ? kLongestResumeBackoff : kLongestConnectBackoff);
  dial_at_ = now + backoff_;
}

void Reconnector::OnConnected(Time now) {
  on_trial_until_ = resume_token_ ? now + 3 * context_.options.silence : Time();
  patience_left_ = give_up_at_ - dialed_at_;
  resume_token_.reset();
}

void Reconnector::OnBroken(const fabric::Connection& connection, const Error& error, bool had_transfers,
                           Time now) {
  resume_token_ = connection.resume_token();
  failure_ = error;
  patience_ = context_.patience.value_or(connection.server().grace + kServerNoticesWithin);
  // A path that lets handshakes through and no pages, as a wrong MTU does, must use up the patience too.
  if (!had_transfers || !OnTrial(now)) {
    patience_left_ = patience_;
    backoff_ = {};
  } else if (error.code == ETIMEDOUT) {
    patience_left_ -= context_.options.silence;
  }
  give_up_at_ = now + patience_left_;
  dial_at_ = now + backoff_;
  backoff_ = std::max(backoff_, kFirstBackoff);
}

void Reconnector::GiveUp(bool held_nothing, Time now) {
  if (held_nothing) empty_session_ = resume_token_;
  resume_token_.reset();
  backoff_ = {};
  dial_at_ = now;
}

}  // namespace farheap::client
