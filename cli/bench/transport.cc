#include <sched.h>

#include <array>
#include <vector>

#include "cli/bench/figures.h"
#include "cli/bench/pattern.h"
#include "client/open_store.h"
#include "common/base/format.h"
#include "common/text/size.h"

namespace farheap::bench {
namespace {

constexpr Duration kPatience = std::chrono::seconds(30);

constexpr size_t kMaxWaits = size_t{1} << 20;

Result<std::vector<Slot>> Fill(Store& store, size_t bytes, Duration patience) {
  std::vector<Slot> slots;
  std::array<uint64_t, kPageSize / sizeof(uint64_t)> words{};
  Time deadline = Clock::now() + patience;
  while (slots.size() < bytes / kPageSize) {
    if (store.write_credits() > 0) {
      for (size_t i = 0; i < words.size(); ++i) words[i] = Mix(slots.size() * words.size() + i);
      slots.push_back(store.Put(std::as_bytes(std::span(words))));
      deadline = Clock::now() + patience;
      continue;
    }
    store.Poll({});
    if (store.LossReason()) return *store.LossReason();
    if (store.Full() || Clock::now() > deadline) {
      return Error{Format("cannot store {}: the servers took only {}; give a smaller --size",
                          FormatSize(bytes), FormatSize(slots.size() * kPageSize))};
    }
    sched_yield();
  }
  return slots;
}

// The store gives up on a silent server by itself, and then reports the pages lost.
Status Read(Store& store, std::span<const Slot> slots) {
  std::array<Arrival, 1> arrival;
  while (!store.Fetch(slots, 0, Urgency::kDemand)) store.Poll({});
  while (store.Poll(arrival) == 0) sched_yield();
  store.Recycle(arrival[0]);
  if (!arrival[0].lost.empty()) return store.LossReason().value_or(Error{"a page was lost"});
  return {};
}

Result<Figures> TimeReads(Store& store, std::span<const Slot> slots, size_t run, Duration duration) {
  std::vector<Duration> waits;
  const Time start = Clock::now();
  Time now = start;
  do {
    const Status read = Read(store, slots.subspan(Mix(waits.size()) % (slots.size() / run) * run, run));
    if (!read) return read.error();
    const Time before = std::exchange(now, Clock::now());
    waits.push_back(now - before);
  } while (now - start < duration && waits.size() < kMaxWaits);
  const double seconds = std::chrono::duration<double>(now - start).count();
  return Figures{.pages_per_second = static_cast<double>(waits.size() * run) / seconds,
                 .stalled_share = 1 / static_cast<double>(run),
                 .wait_us = Percentiles(waits)};
}

}  // namespace

Result<TransportFigures> MeasureTransport(const StoreSettings& settings, size_t bytes, Duration duration) {
  Result<std::unique_ptr<Store>> opened = OpenStore(settings);
  if (!opened) return opened.error();
  Store& store = **opened;
  const Result<std::vector<Slot>> slots =
      Fill(store, bytes, settings.patience.value_or(kPatience) + std::chrono::seconds(1));
  if (!slots) return slots.error();
  // Until the last writes have ended, some reads are served from this process's own buffers.
  const Result<Figures> warm_up = TimeReads(store, *slots, 1, duration / 3);
  if (!warm_up) return warm_up.error();
  const Result<Figures> single = TimeReads(store, *slots, 1, duration / 3);
  if (!single) return single.error();
  const Result<Figures> run = TimeReads(store, *slots, Store::kUsualFetchPages, duration / 3);
  if (!run) return run.error();
  return TransportFigures{*single, *run};
}

}  // namespace farheap::bench
