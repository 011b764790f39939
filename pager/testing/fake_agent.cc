#include "pager/testing/fake_agent.h"

#include "pager/testing/contents.h"

namespace farheap::testing {

class FakeAgent::Port final : public AgentPort {
 public:
  explicit Port(std::shared_ptr<FakeAgent> agent) : agent_(std::move(agent)) {}

  AgentChannel& channel() override { return agent_->channel(); }
  pid_t pid() const override { return 1; }
  pid_t tid() const override { return kThread; }
  void Send(AgentMessage message) override { agent_->message_ = message; }
  bool Stopped() override {
    const bool stopped = agent_->at_stop_ && !agent_->gone;
    agent_->scheduler_.Preempt();
    return stopped;
  }
  bool Alone() override { return false; }
  bool ReadMemory(uint64_t address, std::span<std::byte> into) override {
    if (agent_->unreadable || (agent_->gone && agent_->memory_.ended)) return false;
    std::memcpy(into.data(), reinterpret_cast<void*>(address), into.size());
    agent_->scheduler_.Preempt();
    return true;
  }
  PinSearch FindPins() override {
    bool pinned = false;
    agent_->memory_.ForEach(agent_->memory_.area(),
                            [&](FakePage& page) { pinned = pinned || page.entry.pinned; });
    agent_->scheduler_.Preempt();
    return {pinned, std::chrono::microseconds(10)};
  }
  bool MayHaveHazards(bool reported) const override {
    return !reported || agent_->memory_.quirks.odds_of_hazard != 0;
  }
  Clearance LookForHazards() override {
    using enum Clearance::Verdict;
    Scheduler& scheduler = agent_->scheduler_;
    scheduler.Preempt();
    if (!scheduler.OneIn(agent_->memory_.quirks.odds_of_hazard)) return {};
    return {scheduler.OneIn(2)     ? kNotYet
            : scheduler.OneIn(2)   ? kBlocked
            : scheduler.OneIn(500) ? kNever
                                   : kNotNow};
  }
  void FreeBuffers() override { std::memset(channel().contents, 0, sizeof(AgentChannel::contents)); }

 private:
  std::shared_ptr<FakeAgent> agent_;
};

FakeAgent::FakeAgent(Scheduler& scheduler, FakeMemory& memory, bool& mapping_lock)
    : scheduler_(scheduler),
      memory_(memory),
      mapping_lock_(mapping_lock),
      mapping_(std::move(*Mapping::Anonymous(sizeof(AgentMemory)))),
      own_(reinterpret_cast<AgentMemory*>(mapping_.data())),
      runner_(*this, *own_, memory.quirks.can_move) {}

std::unique_ptr<AgentPort> FakeAgent::Connect() { return std::make_unique<Port>(shared_from_this()); }

void FakeAgent::Serve() {
  while (std::exchange(message_, std::nullopt) != AgentMessage::kRetire) {
    if (RunBatch()) {
      wakes_pager = channel().pager_asleep.exchange(false) || wakes_pager;
    } else {
      channel().agent_asleep = true;
      scheduler_.WaitUntil([this] { return message_.has_value(); });
      channel().agent_asleep = false;
    }
    if (message_ != AgentMessage::kRetire) ReturnToUser();
  }
  gone = true;
}

void FakeAgent::ReturnToUser() {
  scheduler_.Preempt();
  if (scheduler_.OneIn(memory_.quirks.odds_of_slow_agent))
    scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(3000)));
  if (scheduler_.now() >= stopped_until) return;
  at_stop_ = true;
  scheduler_.WaitUntil([this] { return scheduler_.now() >= stopped_until; });
  at_stop_ = false;
}

long FakeAgent::Move(UffdMove& move) {
  ReturnToUser();
  ++memory_.moves;
  long error = MovePages(move);
  const auto moved = static_cast<uint64_t>(move.moved) / kPageSize;
  if (moved > 0 && error != 0) error = -EAGAIN;
  if (moved > 0 && scheduler_.OneIn(memory_.quirks.odds_of_wrong_count)) {
    move.moved = static_cast<int64_t>(scheduler_.Below(moved) * kPageSize);
    error = move.moved > 0 ? -EAGAIN : -EEXIST;
  }
  ReturnToUser();
  return error;
}

long FakeAgent::MovePages(UffdMove& move) {
  const PageRange pages = PagesOf({move.src, move.src + move.len});
  const FakePage::Mapping mapping = memory_[pages.begin].mapping;
  if (memory_.changing > 0) return -EAGAIN;
  if (move.mode == AgentChannel::kRevoked) return -EINVAL;
  if (!mapping.mapped) return -ENOENT;
  const bool to_code = move.dst >= reinterpret_cast<uintptr_t>(own_->code_staging);
  if (mapping.read_only || to_code || memory_.FirstMapping(pages) != pages) return -EINVAL;
  for (PageNumber number = pages.begin; number < pages.end; ++number, move.moved += kPageSize) {
    FakePage::Entry& page = memory_[number].entry;
    if (!page.present) return page.guard ? -EFAULT : -ENOENT;
    if (page.shared || page.pinned) return -EBUSY;
    if (scheduler_.OneIn(memory_.quirks.odds_of_short_call)) return -EAGAIN;
    Expand(page.value, reinterpret_cast<std::byte*>(move.dst) + move.moved);
    page = {};
  }
  return 0;
}

void FakeAgent::Unshare(ByteRange pages) {
  for (PageNumber number = PagesOf(pages).begin;
       number < PagesOf(pages).end && memory_.Touch(kThread, number, false); ++number)
    memory_.Unshare(number);
  ReturnToUser();
}

void FakeAgent::FaultForWriting(ByteRange pages) {
  for (PageNumber number = PagesOf(pages).begin;
       number < PagesOf(pages).end && memory_.Touch(kThread, number, true);)
    ++number;
  ReturnToUser();
}

bool FakeAgent::EmptyStaging(std::byte* area) {
  std::memset(area, 0, sizeof(AgentMemory::Staging));
  ReturnToUser();
  return true;
}

long FakeAgent::WriteProtect(ByteRange bytes) {
  ReturnToUser();
  return -memory_.SetProtection(PagesOf(bytes), true);
}

long FakeAgent::Mark(uffdio_writeprotect& mark) {
  const PageRange pages = PagesOf({mark.range.start, mark.range.start + mark.range.len});
  if (scheduler_.OneIn(4)) {
    memory_.last_unmarked = pages;
    scheduler_.Sleep(std::chrono::microseconds(scheduler_.Below(500)));
  }
  ReturnToUser();
  if (mark.mode == AgentChannel::kRevoked) return -EINVAL;
  const int error = memory_.SetProtection(pages, true);
  memory_.last_unmarked = error != 0 ? pages : PageRange();
  return -error;
}

long FakeAgent::Read(ByteRange pages, std::byte* into) {
  ReturnToUser();
  for (PageNumber number = PagesOf(pages).begin; number < PagesOf(pages).end; ++number, into += kPageSize) {
    if (!memory_.Touch(kThread, number, false)) return -EFAULT;
    Expand(memory_[number].entry.value, into);
  }
  ReturnToUser();
  return 0;
}

void FakeAgent::Drop(ByteRange pages) {
  ReturnToUser();
  memory_.Drop(PagesOf(pages));
  ReturnToUser();
}

bool FakeAgent::TryLockMappings() {
  scheduler_.WaitUntil([this, end = scheduler_.now() + std::chrono::milliseconds(2)] {
    return !mapping_lock_ || scheduler_.now() >= end;
  });
  return !std::exchange(mapping_lock_, true);
}

void FakeAgent::Yield() {
  scheduler_.Sleep({});
  ReturnToUser();
}

}  // namespace farheap::testing
