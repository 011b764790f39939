#pragma once

#include <random>

#include "client/open_store.h"
#include "common/os/mapping.h"
#include "common/os/worker.h"
#include "fabric/connection.h"

namespace farheap::client {

// One attempt to connect. It owns all that it uses, because it may outlive the store.
struct DialRequest {
  fabric::Url url;
  fabric::ConnectOptions options;
  std::shared_ptr<Mapping> buffers;
  std::shared_ptr<const fabric::ResumeToken> session;  // The one to resume, or null for a new one.
  bool may_open_new = false;                           // If that session is gone.
};

using DialResult = Result<std::unique_ptr<fabric::Connection>>;
using DialCallback = std::function<void(DialResult)>;
using StoreClock = std::function<Time()>;

// Starts an attempt without blocking. A task that is posted to `queue` gives its result to `done`.
Status DialOnThread(DialRequest request, std::shared_ptr<TaskQueue> queue, DialCallback done);

// What a store takes from outside. The defaults are the real ones, and client/testing has simulated ones.
struct StoreEnvironment {
  StoreClock clock = Clock::now;
  std::function<decltype(DialOnThread)> dial = DialOnThread;
  uint64_t placement_seed = std::random_device()();
};

// A store in any environment.
Result<std::unique_ptr<Store>> OpenStore(const StoreSettings& settings, const StoreEnvironment& environment);

}  // namespace farheap::client
