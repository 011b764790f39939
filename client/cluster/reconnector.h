#pragma once

#include "client/cluster/environment.h"

namespace farheap::client {

// What all of a store's attempts to connect have in common.
struct DialContext {
  StoreEnvironment environment;
  std::shared_ptr<TaskQueue> completions;
  std::shared_ptr<Mapping> buffers;
  std::optional<Duration> patience;
  fabric::ConnectOptions options;
};

// Connects to one address, at first and after each break. Decides when to try next and when to give up.
class Reconnector {
 public:
  explicit Reconnector(const DialContext& context) : context_(context) {}

  bool dialing() const { return dialing_; }
  // Why the connection broke or the last attempt failed, unless an attempt has succeeded since.
  const std::optional<Error>& failure() const { return failure_; }
  Time next_attempt() const { return dialing_ ? Time::max() : dial_at_; }
  // How long the latest break may last.
  Duration patience() const { return patience_; }
  // The time to give up moves later while a server is handing the slabs back, which can be slow.
  Time give_up_at() const;
  // Whether a resumed connection has yet to show that it works.
  bool OnTrial(Time now) const { return now < on_trial_until_; }
  // Whether the server may still keep slabs for a session that broke while it held none.
  bool Unsettled(Time now) const { return empty_session_ && now < give_up_at_; }

  // Starts an attempt. `done` is not called if the session to resume has been given up meanwhile. With
  // `hasty` it leaves most of the patience to other addresses.
  Status Dial(const fabric::Url& url, bool hasty, DialCallback done);
  void OnFailed(const Error& error, Time now);
  void OnConnected(Time now);
  void OnTransferDone() { on_trial_until_ = {}; }
  void OnBroken(const fabric::Connection& connection, const Error& error, bool had_transfers, Time now);
  // Stops resuming. A session that `held_nothing` is still resumed once, in place of opening a new one: that
  // frees the slabs of grants and releases that the break cut short.
  void GiveUp(bool held_nothing, Time now);

 private:
  const DialContext& context_;
  std::shared_ptr<const fabric::ResumeToken> resume_token_;
  std::shared_ptr<const fabric::ResumeToken> empty_session_;
  std::optional<Error> failure_;
  bool dialing_ = false;
  Time dial_at_;
  Time dialed_at_;
  std::shared_ptr<std::atomic<Time>> progress_;  // Of the attempt under way.
  std::shared_ptr<std::atomic<bool>> reached_;
  Duration backoff_{};
  Time give_up_at_;
  Duration patience_{};
  Duration patience_left_{};
  // Until then, or the first transfer, a resumed connection has not shown that it works.
  Time on_trial_until_;
};

}  // namespace farheap::client
