#include "filesystem/volume/reads.h"

#include <algorithm>

namespace farheap::fs {
namespace {

// The kernel does not say which reads are its read-ahead, but those are the long ones.
constexpr size_t kMostDemandPages = 16;
constexpr std::array<std::byte, kPageSize> kZeros{};

}  // namespace

void Reads::Start(const File& file, ByteRange bytes, Done done) {
  Read read{.bytes = {bytes.begin, std::min(bytes.end, file.size)}, .done = std::move(done)};
  if (read.bytes.empty()) return read.done(true, {});
  for (uint64_t number = bytes.begin / kPageSize; number * kPageSize < read.bytes.end; ++number) {
    const FilePage page = file.pages.At(number);
    if (page == FilePage::Refused()) return read.done(false, {});
    read.stored.push_back(page.stored());
    if (page.stored()) read.slots.push_back(page.slot());
  }
  if (read.slots.empty()) return Finish(read);
  for (const Slot slot : read.slots) store_.Retain(slot);
  const uint64_t id = next_id_++;
  Read& kept = open_.emplace(id, std::move(read)).first->second;
  const bool may_start = waiting_.empty() || kept.slots.size() <= kMostDemandPages;
  if (!may_start || !Fetch(id, kept)) waiting_.push_back(id);
}

bool Reads::Fetch(uint64_t id, Read& read) {
  const Urgency urgency = read.slots.size() <= kMostDemandPages ? Urgency::kDemand : Urgency::kAhead;
  for (; read.started < read.fetches(); ++read.started) {
    const auto rest = std::span(read.slots).subspan(read.started * Store::kUsualFetchPages);
    const auto slots = rest.first(std::min(rest.size(), Store::kUsualFetchPages));
    if (!store_.Fetch(slots, id * kMostFetches + read.started, urgency)) return false;
    pages_fetched_ += slots.size();
  }
  return true;
}

void Reads::Resume() {
  while (!waiting_.empty() && Fetch(waiting_.front(), open_.at(waiting_.front()))) waiting_.pop_front();
}

void Reads::Receive(const Arrival& arrival) {
  const uint64_t id = arrival.tag / kMostFetches;
  Read& read = open_.at(id);
  read.arrivals[arrival.tag % kMostFetches] = arrival;
  if (++read.arrived < read.fetches()) return;
  Finish(read);
  for (size_t i = 0; i < read.arrived; ++i) store_.Recycle(read.arrivals[i]);
  for (const Slot slot : read.slots) store_.Release(slot);
  open_.erase(id);
}

void Reads::Finish(Read& read) {
  const auto has_loss = [](const Arrival& arrival) { return !arrival.lost.empty(); };
  if (std::any_of(read.arrivals.begin(), read.arrivals.end(), has_loss)) return read.done(false, {});
  parts_.clear();
  uint64_t at = read.bytes.begin;
  size_t fetched = 0;
  const std::byte* previous_end = nullptr;
  for (const bool stored : read.stored) {
    const std::byte* page = kZeros.data();
    if (stored) {
      page = &read.arrivals[fetched / Store::kUsualFetchPages]
                  .bytes[fetched % Store::kUsualFetchPages * kPageSize];
      ++fetched;
    }
    const std::byte* first = page + at % kPageSize;
    const size_t length = std::min(read.bytes.end - at, kPageSize - at % kPageSize);
    if (first != previous_end) parts_.push_back({const_cast<std::byte*>(first), 0});
    parts_.back().iov_len += length;
    previous_end = first + length;
    at += length;
  }
  read.done(true, parts_);
}

}  // namespace farheap::fs
