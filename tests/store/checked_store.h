#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "client/open_store.h"
#include "common/os/worker_threads.h"

namespace farheap::testing {

// Returns once a store with these settings can be opened, or when that has taken too long.
void WaitUntilOpenable(const StoreSettings& settings);

// A store under a job that checks every byte. It sleeps exactly as long as the store allows, so a missing
// wake-up is a hang. A wrong byte or a hang throws, as does a lost page unless losses are expected.
class CheckedStore {
 public:
  explicit CheckedStore(const StoreSettings& settings, uint64_t seed = 1);

  Store* operator->() { return store_.get(); }
  size_t size() const { return pages_.size(); }
  Slot slot(size_t page) const { return pages_[page].slot; }

  // Adds pages, and waits until they are stored or nothing has room.
  void Append(size_t count);
  // Gives a page new bytes, waiting for room unless the store is full.
  void Rewrite(size_t page);
  void RewriteAll();
  // Deletes the pages that `doomed` picks by their number.
  void Delete(const std::function<bool(size_t)>& doomed);
  // Starts a fetch of neighbouring pages.
  void StartReading(size_t first, size_t count, Urgency urgency);
  void FinishReading();
  // Reads every page, and returns how many were lost.
  size_t ReadAll();
  // Random reads and writes, which are left under way.
  void Churn(size_t operations);
  void ChurnFor(Duration duration);

  // Runs the store until something about it holds.
  void Until(const std::string& what, const std::function<bool()>& holds);
  // The same for something outside it, which does not wake it.
  void UntilOutside(const std::string& what, const std::function<bool()>& holds);
  // Until every page has all of its pieces on servers that are up.
  void UntilWhole();
  // Until it has seen that a server's connection is gone.
  void UntilDown(const std::string& url);
  void UntilState(const std::string& url, const std::string& state);

  ServerReport Report(const std::string& url) const;
  void ExpectLosses() { losses_expected_ = true; }
  // The longest that any read or write has waited since the last call.
  Duration TakeLongestStall() { return std::exchange(longest_stall_, {}); }

 private:
  struct Page {
    Slot slot = Slot::kNone;
    uint64_t version = 0;
  };
  struct Reading {
    std::vector<uint64_t> versions;
    Time started;
  };

  void Run(const std::string& what, const std::function<bool()>& holds, Duration longest_sleep);
  // Rewrites the pages from `first` on, in batches.
  void RewriteFrom(size_t first);
  void Step();
  void Check(const Arrival& arrival);

  WorkerThreads workers_{3};
  std::unique_ptr<Store> store_;
  std::mt19937_64 random_;
  std::vector<Page> pages_;
  std::map<uint64_t, Reading> readings_;
  uint64_t last_version_ = 0;
  uint64_t last_tag_ = 0;
  size_t lost_ = 0;
  bool losses_expected_ = false;
  Duration longest_stall_{};
};

}  // namespace farheap::testing
