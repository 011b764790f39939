#include "tests/fabric/driver.h"

#include "common/os/poller.h"
#include "fabric/session/admin.h"
#include "tests/catch.h"
#include "tests/support/process.h"

namespace farheap::fabric::test {
namespace {

std::byte PatternAt(size_t index, uint64_t seed) {
  return static_cast<std::byte>((index + 1) * (2 * seed + 1) * 0x9e3779b97f4a7c15 >> 56U);
}

}  // namespace

ConnectOptions Patient() { return {.timeout = std::chrono::minutes(1), .silence = std::chrono::minutes(2)}; }

void Paint(std::span<std::byte> bytes, uint64_t seed) {
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = PatternAt(i, seed);
}

bool IsPainted(std::span<const std::byte> bytes, uint64_t seed) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != PatternAt(i, seed)) return false;
  }
  return true;
}

bool IsZero(std::span<const std::byte> bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte each) { return each == std::byte{0}; });
}

Driver::Driver(const Url& url, ConnectOptions options)
    : url_(url), options_(std::move(options)), buffers_(std::move(*Mapping::Anonymous(kBufferBytes))) {
  Result<std::unique_ptr<Connection>> connection = Connect(url, options_, buffers_.bytes());
  if (!connection) FAIL(connection.error().message);
  connection_ = std::move(*connection);
}

Status Driver::Until(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + std::chrono::minutes(1);
  while (true) {
    std::array<Completion, 7> done;
    const Result<size_t> count = connection_->Poll(done);
    if (!count) return count.error();
    reported_.insert(reported_.end(), done.begin(), done.begin() + static_cast<ptrdiff_t>(*count));
    if (condition()) return {};
    const std::optional<Duration> longest = connection_->PrepareToSleep();
    static_cast<void>(WaitFor(connection_->wake_fd(), EPOLLIN,
                              longest ? std::min(Clock::now() + *longest, deadline) : deadline));
    if (Clock::now() >= deadline) FAIL("the connection never woke up");
  }
}

std::vector<Completion> Driver::Collect(size_t count) {
  const Status status = Until([&] { return reported_.size() >= count; });
  if (!status) FAIL(status.error().message);
  REQUIRE(reported_.size() == count);
  return std::exchange(reported_, {});
}

Error Driver::AwaitBreak() {
  return Until([] { return false; }).error();
}

std::optional<SlabId> Driver::TryGrant() {
  connection_->Grant(0);
  const Completion completion = Collect(1)[0];
  return completion.kind == Completion::Kind::kGranted ? std::optional(completion.slab) : std::nullopt;
}

SlabId Driver::Grant() {
  const std::optional<SlabId> slab = TryGrant();
  REQUIRE(slab);
  return *slab;
}

void Driver::Release(SlabId slab) {
  const auto used = [&] { return QueryStatus(url_, options_)->used_bytes; };
  const uint64_t before = used();
  connection_->Release(slab);
  testing::WaitUntil([&] { return connection_->Poll({}) && used() < before; });
}

void Driver::WritePage(RemoteAddress to, uint64_t seed) {
  Paint(buffer(0, kPageSize), seed);
  connection_->Write(to, buffer(0, kPageSize), 0);
  REQUIRE(Collect(1)[0].kind == Completion::Kind::kWritten);
}

std::span<std::byte> Driver::Read(RemoteAddress from, size_t size) {
  std::fill_n(buffers_.data(), size, std::byte{0xee});
  connection_->Read(from, buffer(0, size), 0, Priority::kDemand);
  REQUIRE(Collect(1)[0].kind == Completion::Kind::kRead);
  return buffer(0, size);
}

Status Driver::Resume(const Url& url) {
  connection_->Break();
  reported_.clear();
  Result<std::unique_ptr<Connection>> resumed =
      fabric::Resume(url, options_, buffers_.bytes(), *connection_->resume_token());
  if (!resumed) return resumed.error();
  connection_ = std::move(*resumed);
  return {};
}

}  // namespace farheap::fabric::test
