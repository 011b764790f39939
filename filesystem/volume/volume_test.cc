#include "filesystem/volume/volume.h"

#include <cstring>
#include <random>

#include "tests/catch.h"

namespace farheap::fs {
namespace {

using Bytes = std::vector<std::byte>;
using Kind = Change::Kind;

// A store that is as awkward as its interface allows: short of room and of buffers, and out of order.
class AwkwardStore final : public Store {
 public:
  size_t write_credits() const override { return account_; }
  bool Full() const override { return false; }

  Slot Put(const NewPage& page) override {
    REQUIRE(account_-- > 0);
    pages_[Slot{++last_slot_}] = {Bytes(page.bytes.begin(), page.bytes.end()), 1};
    return Slot{last_slot_};
  }
  void Retain(Slot slot) override { ++pages_.at(slot).references; }
  bool Shared(Slot slot) override { return pages_.at(slot).references > 1; }
  void Release(Slot slot) override {
    if (--pages_.at(slot).references == 0) pages_.erase(slot);
  }

  bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency) override {
    REQUIRE((!slots.empty() && slots.size() <= kUsualFetchPages));
    if (slots.size() > free_buffers_) return false;
    free_buffers_ -= slots.size();
    Bytes& bytes = buffers_[++last_buffer_];
    auto& lost = losses_.emplace_back();
    for (size_t i = 0; i < slots.size(); ++i) {
      const Bytes& page = pages_.at(slots[i]).bytes;
      bytes.insert(bytes.end(), page.begin(), page.end());
      lost.at(i) = slots[i] <= Slot{last_lost_};
    }
    pending_.push_back({tag, bytes,
                        std::span(lost).first(std::ranges::count(lost, true) > 0 ? slots.size() : 0),
                        last_buffer_});
    return true;
  }

  size_t Poll(std::span<Arrival> arrivals) override {
    if (random_() % 2 == 0) account_ = random_() % 100;
    if (arrivals.empty() || pending_.empty()) return 0;
    std::swap(pending_[random_() % pending_.size()], pending_.back());
    arrivals[0] = pending_.back();
    pending_.pop_back();
    return 1;
  }

  void Recycle(const Arrival& arrival) override {
    free_buffers_ += arrival.bytes.size() / kPageSize;
    buffers_.erase(arrival.buffer);
  }

  std::optional<Duration> PrepareToSleep() override { return {}; }
  int wake_fd() const override { return -1; }
  const std::optional<Error>& LossReason() const override { return no_reason_; }
  uint64_t FreePages() const override { return UINT32_MAX; }
  StoreCounters Counters() const override { return {}; }
  std::vector<ServerReport> Servers() const override { return {}; }

  void LoseEverything() { last_lost_ = last_slot_; }
  bool empty() const { return pages_.empty() && buffers_.empty(); }

 private:
  struct Stored {
    Bytes bytes;
    int references = 0;
  };

  std::mt19937 random_{1};
  std::map<Slot, Stored> pages_;
  std::map<uint32_t, Bytes> buffers_;
  std::deque<std::array<bool, kUsualFetchPages>> losses_;
  std::vector<Arrival> pending_;
  size_t account_ = 0;
  size_t free_buffers_ = 300;  // Enough for one of the longest reads, and not for two.
  uint32_t last_slot_ = 0;
  uint32_t last_lost_ = 0;
  uint32_t last_buffer_ = 0;
  std::optional<Error> no_reason_;
};

struct Fixture {
  File& NewFile(std::string_view name) {
    return (*volume.tree().Make(volume.tree()[Tree::kRoot], name, {.mode = S_IFREG}))->file();
  }

  void Start(File& file, Kind kind, ByteRange range, const Bytes& data = {}, int expected_error = 0) {
    ++open;
    volume.changes().Start(file, {kind, range, data.empty() ? nullptr : data.data(), [=, this](int error) {
                                    CHECK(error == expected_error);
                                    --open;
                                  }});
  }

  // Expects a failure if there are no `contents`.
  void StartRead(const File& file, ByteRange range, const Bytes* contents) {
    ++open;
    volume.reads().Start(file, range, [=, this](bool intact, std::span<const iovec> parts) {
      --open;
      REQUIRE(intact == (contents != nullptr));
      if (!intact) return;
      uint64_t at = range.begin;
      for (const iovec& part : parts) {
        REQUIRE(std::memcmp(part.iov_base, &contents->at(at), part.iov_len) == 0);
        at += part.iov_len;
      }
      REQUIRE(at == std::clamp<uint64_t>(contents->size(), range.begin, range.end));
    });
  }

  void Settle() {
    for (int polls = 0; open > 0 && polls < 100000; ++polls) volume.Poll();
    REQUIRE(open == 0);
  }

  AwkwardStore store;
  MountSettings settings;
  Volume volume{store, settings};
  int open = 0;
};

TEST_CASE_METHOD(Fixture, "Changes that wait keep their order, and reads that wait all finish") {
  std::mt19937 random(GENERATE(1, 2));
  const auto some_range = [&random] {
    const uint64_t begin = random() % (2 * kMiB);
    return ByteRange{begin, begin + 1 + random() % (random() % 2 == 0 ? kMiB : 2 * kPageSize)};
  };
  File& file = NewFile("file");
  Bytes model;
  for (int round = 0; round < 30; ++round) {
    for (int i = 0; i < 8; ++i) {
      const ByteRange range = some_range();
      if (const auto choice = random() % 8; choice == 0) {
        model.resize(range.begin);
        Start(file, Kind::kResize, range);
      } else if (choice < 3) {
        const uint64_t end = std::min(range.end, model.size());
        if (range.begin < end) std::memset(&model[range.begin], 0, end - range.begin);
        Start(file, Kind::kPunch, range);
      } else {
        Bytes data(range.size(), static_cast<std::byte>(random()));
        for (size_t at = 0; at < data.size(); at += 999) data[at] = static_cast<std::byte>(random());
        model.resize(std::max(model.size(), range.end));
        std::memcpy(&model[range.begin], data.data(), data.size());
        Start(file, Kind::kWrite, range, data);
      }
    }
    Settle();
    for (int i = 0; i < 8; ++i) StartRead(file, some_range(), &model);
    Settle();
  }
  REQUIRE(volume.tree().Remove(volume.tree()[Tree::kRoot], "file") == 0);
  CHECK(store.empty());
  CHECK(volume.account().used_pages() == 0);
  CHECK(volume.changes().copied_bytes() == 0);
}

TEST_CASE_METHOD(Fixture, "A read gives the bytes that were there when it began") {
  File& file = NewFile("file");
  const Bytes data(kMiB, std::byte{7});
  Start(file, Kind::kWrite, {0, kMiB}, data);
  Settle();
  for (int i = 0; i < 3; ++i) StartRead(file, {0, kMiB}, &data);
  Start(file, Kind::kResize, {});
  Settle();
  CHECK(store.empty());
}

TEST_CASE_METHOD(Fixture, "A lost page stays unreadable until all of it is written") {
  File& file = NewFile("file");
  const Bytes page(kPageSize, std::byte{7});
  Start(file, Kind::kWrite, {0, kPageSize}, page);
  Settle();
  store.LoseEverything();
  Start(file, Kind::kWrite, {1, 2}, page, EIO);
  Start(file, Kind::kPunch, {1, 2});
  Settle();
  StartRead(file, {0, 1}, nullptr);
  Start(file, Kind::kWrite, {0, kPageSize}, page);
  Settle();
  StartRead(file, {0, kPageSize}, &page);
  Settle();
}

TEST_CASE("Files, links and extended attributes share one limit, and give it back") {
  Tree tree({.mode = S_IFDIR}, 8, [](File&) {});
  Node& root = tree[Tree::kRoot];
  Node& file = **tree.Make(root, "file", {.mode = S_IFREG});
  CHECK(tree.SetXattr(file, "user.large", std::string(7 * kKiB, 'x'), 0) == ENOSPC);
  CHECK(tree.SetXattr(file, "user.small", std::string(4 * kKiB, 'x'), 0) == 0);
  int links = 0;
  while (links < 9 && tree.Link(root, std::to_string(links), file) == 0) ++links;
  CHECK(links == 3);
  CHECK(tree.Make(root, "another", {.mode = S_IFREG}).error().code == ENOSPC);
  while (const auto entry = root.directory().From(0)) REQUIRE(tree.Remove(root, entry->name) == 0);
  CHECK(tree.FreeNodes() == 7);
}

}  // namespace
}  // namespace farheap::fs
