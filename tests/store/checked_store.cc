#include "tests/store/checked_store.h"

#include <poll.h>

#include <algorithm>
#include <stdexcept>

#include "tests/store/page_pattern.h"

namespace farheap::testing {
namespace {

constexpr Duration kHang = std::chrono::seconds(90);

std::string Describe(const Store& store) {
  const StoreCounters counters = store.Counters();
  std::string text = "room " + std::to_string(store.write_credits()) + ", held " +
                     std::to_string(counters.held_bytes) + ", spilled " +
                     std::to_string(counters.spilled_bytes) + ", degraded " +
                     std::to_string(counters.pages_degraded);
  for (const ServerReport& server : store.Servers()) {
    text += "\n" + server.url + " " + server.state + ": " + std::to_string(server.stored_bytes) + " of " +
            std::to_string(server.granted_bytes);
  }
  return text;
}

}  // namespace

void WaitUntilOpenable(const StoreSettings& settings) {
  for (const Time end = Clock::now() + kHang; Clock::now() < end && !OpenStore(settings);)
    poll(nullptr, 0, 100);
}

CheckedStore::CheckedStore(const StoreSettings& settings, uint64_t seed) : random_(seed) {
  StoreSettings own = settings;
  own.workers = &workers_;
  auto store = OpenStore(own);
  if (!store) throw std::runtime_error(store.error().message);
  store_ = std::move(*store);
}

void CheckedStore::Append(size_t count) {
  pages_.resize(size() + count);
  RewriteFrom(size() - count);
  Until("writes to end", [this] { return store_->Counters().held_bytes == 0 || store_->Full(); });
}

void CheckedStore::Rewrite(size_t page) {
  const Time started = Clock::now();
  Until("room", [this] { return store_->write_credits() > 0 || store_->Full(); });
  longest_stall_ = std::max(longest_stall_, Clock::now() - started);
  if (pages_[page].slot != Slot::kNone) store_->Release(pages_[page].slot);
  const PageWords words = PagePattern(++last_version_);
  pages_[page] = {store_->Put(std::as_bytes(std::span(words))), last_version_};
}

void CheckedStore::RewriteAll() { RewriteFrom(0); }

void CheckedStore::RewriteFrom(size_t first) {
  for (size_t page = first; page < size();) {
    Rewrite(page++);
    std::vector<PageWords> words(std::min<size_t>({random_() % 200, size() - page, store_->write_credits()}));
    std::vector<NewPage> batch;
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] = PagePattern(last_version_ + 1 + i);
      batch.emplace_back(std::as_bytes(std::span(words[i])));
    }
    store_->StartBatch(batch);
    for (const NewPage& bytes : batch) {
      if (pages_[page].slot != Slot::kNone) store_->Release(pages_[page].slot);
      pages_[page++] = {store_->Put(bytes), ++last_version_};
    }
    store_->EndBatch();
  }
}

void CheckedStore::Delete(const std::function<bool(size_t)>& doomed) {
  std::vector<Page> kept;
  for (size_t page = 0; page < size(); ++page) {
    if (doomed(page)) {
      store_->Release(pages_[page].slot);
    } else {
      kept.push_back(pages_[page]);
    }
  }
  pages_ = std::move(kept);
}

void CheckedStore::StartReading(size_t first, size_t count, Urgency urgency) {
  std::vector<Slot> slots;
  Reading reading{.started = Clock::now()};
  for (size_t page = first; page < std::min(first + count, size()); ++page) {
    slots.push_back(pages_[page].slot);
    reading.versions.push_back(pages_[page].version);
  }
  const uint64_t tag = ++last_tag_;
  Until("a buffer", [&] { return store_->Fetch(slots, tag, urgency); });
  readings_[tag] = std::move(reading);
}

void CheckedStore::FinishReading() {
  Until("reads to end", [this] { return readings_.empty(); });
}

size_t CheckedStore::ReadAll() {
  FinishReading();
  lost_ = 0;
  for (size_t first = 0; first < size(); first += store_->longest_fetch()) {
    StartReading(first, store_->longest_fetch(), Urgency::kAhead);
  }
  FinishReading();
  return lost_;
}

void CheckedStore::Churn(size_t operations) {
  for (size_t i = 0; i < operations; ++i) {
    const size_t page = random_() % size();
    const size_t run = random_() % 4 == 0 ? 1 + random_() % Store::kUsualFetchPages : 1;
    if (random_() % 2 == 0) {
      StartReading(page, run, run == 1 ? Urgency::kDemand : Urgency::kAhead);
    } else {
      for (size_t next = page; next < std::min(page + run, size()); ++next) Rewrite(next);
    }
    if (random_() % 4 == 0) Step();
  }
}

void CheckedStore::ChurnFor(Duration duration) {
  for (const Time end = Clock::now() + duration; Clock::now() < end;) Churn(16);
}

void CheckedStore::Step() {
  std::array<Arrival, 16> arrivals;
  const size_t count = store_->Poll(arrivals);
  if (store_->LossReason() && !losses_expected_) throw std::runtime_error(store_->LossReason()->message);
  for (const Arrival& arrival : std::span(arrivals).first(count)) {
    Check(arrival);
    store_->Recycle(arrival);
  }
}

void CheckedStore::Check(const Arrival& arrival) {
  const Reading reading = readings_.at(arrival.tag);
  readings_.erase(arrival.tag);
  longest_stall_ = std::max(longest_stall_, Clock::now() - reading.started);
  if (arrival.bytes.size() != reading.versions.size() * kPageSize) throw std::runtime_error("a wrong length");
  if (!arrival.lost.empty() && !store_->LossReason())
    throw std::runtime_error("a page was lost for no reason");
  for (size_t i = 0; i < reading.versions.size(); ++i) {
    if (arrival.IsLost(i)) {
      ++lost_;
    } else if (std::memcmp(&arrival.bytes[i * kPageSize], PagePattern(reading.versions[i]).data(),
                           kPageSize) != 0) {
      throw std::runtime_error("a page came back with wrong bytes");
    }
  }
}

void CheckedStore::Run(const std::string& what, const std::function<bool()>& holds, Duration longest_sleep) {
  const Time end = Clock::now() + kHang;
  while (!holds()) {
    Step();
    if (holds()) return;
    const Duration sleep = std::min(store_->PrepareToSleep().value_or(kHang), longest_sleep);
    pollfd wake{.fd = store_->wake_fd(), .events = POLLIN};
    poll(&wake, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(sleep).count()));
    if (Clock::now() >= end) throw std::runtime_error("hung waiting for " + what + ": " + Describe(*store_));
  }
}

void CheckedStore::Until(const std::string& what, const std::function<bool()>& holds) {
  Run(what, holds, kHang);
}

void CheckedStore::UntilOutside(const std::string& what, const std::function<bool()>& holds) {
  Run(what, holds, std::chrono::milliseconds(10));
}

void CheckedStore::UntilWhole() {
  Until("repair", [this] {
    const StoreCounters counters = store_->Counters();
    return counters.pages_degraded == 0 && counters.held_bytes == 0 && counters.spilled_bytes == 0;
  });
}

void CheckedStore::UntilDown(const std::string& url) {
  Until(url + " to be down",
        [&] { return Report(url).state == "reconnecting" || Report(url).state == "lost"; });
}

void CheckedStore::UntilState(const std::string& url, const std::string& state) {
  // A store that lacks nothing looks for servers only while it is in use.
  UntilOutside(url + " to be " + state, [&] { return Report(url).state == state; });
}

ServerReport CheckedStore::Report(const std::string& url) const {
  for (const ServerReport& server : store_->Servers()) {
    if (server.url == url) return server;
  }
  return {};
}

}  // namespace farheap::testing
