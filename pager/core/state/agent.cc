#include "pager/core/state/agent.h"

#include "common/base/format.h"

namespace farheap {
namespace {

// How long faults wait for an agent that is not known to be stopped.
constexpr Duration kStuckAfter = std::chrono::seconds(3);

constexpr const char* kStatusNames[] = {"cancelled", "pending",   "moving",     "moved",  "interrupted",
                                        "copying",   "saved",     "drop tried", "absent", "refused",
                                        "kept",      "lock busy", "skipped"};
static_assert(std::size(kStatusNames) == static_cast<size_t>(EvictionStatus::kSkipped) + 1);

std::string TableRow(const char* actor, const OrderTransition& transition) {
  std::string from;
  for (size_t i = 0; i < std::size(kStatusNames); ++i) {
    if (transition.from.Contains(static_cast<EvictionStatus>(i)))
      from.append(from.empty() ? "" : ", ").append(kStatusNames[i]);
  }
  return Format("| `{}` | {} | {} | {} | {} |\n", transition.name, actor, from,
                kStatusNames[static_cast<size_t>(transition.to)], transition.when);
}

}  // namespace

std::string Agent::TransitionTable() {
  std::string rows;
  for (const OrderTransition& transition : by_pager::kAll) rows += TableRow("pager", transition);
  for (const OrderTransition& transition : by_agent::kAll) rows += TableRow("agent", transition);
  return rows;
}

Agent::Agent(std::unique_ptr<AgentPort> port) : port_(std::move(port)), channel_(port_->channel()) {
  channel_.protections = 1;
}

uint16_t Agent::Add(PageNumber page, bool dirty, bool unshare, bool move_only) {
  if (!busy()) channel_.first_buffer_of = first_buffer_of_ = issued_;
  const auto index = static_cast<uint16_t>(issued_++ % AgentChannel::kOrders);
  buffers_used_ = std::clamp(issued_ - first_buffer_of_, buffers_used_, AgentChannel::kOrders);
  records_[index] = {.page = page, .open = true};
  Order& added = order(index);
  added.address = AddressOf(page);
  added.dirty = dirty;
  added.unshare = unshare;
  added.move_only = move_only;
  added.may_be_zeros = added.marked = false;
  Check(Take(index, by_pager::kIssue), "an order takes the place of one that has ended");
  return index;
}

Agent::Look& Agent::BeginLook(Time now) {
  if (look_) return *look_;
  if (published_ == collected_) progress_at_ = now;
  return look_.emplace(Look{issued_, now});
}

bool Agent::NoteWarning(Clearance::Verdict verdict) {
  const unsigned bit = 1U << static_cast<unsigned>(verdict);
  return (std::exchange(warnings_, warnings_ | bit) & bit) == 0;
}

void Agent::Publish(Time now) {
  if (published_ == collected_) progress_at_ = now;
  channel_.issued.store(published_ = std::exchange(look_, std::nullopt)->through);
  if (channel_.agent_asleep.exchange(false)) port_->Send(AgentMessage::kLook);
}

bool Agent::DetectStall(Time now) {
  if (stalled_ || !busy() || now - std::max(progress_at_, checked_at_) < kStallCheckInterval) return false;
  checked_at_ = now;
  stalled_ = now - progress_at_ > kStuckAfter || port_->Stopped();
  return stalled_;
}

void Agent::Rest(Time idle_since) {
  if (!busy() && progress_at_ <= idle_since && std::exchange(buffers_used_, 0) > 0) port_->FreeBuffers();
}

bool Agent::PrepareToSleep() const {
  if (!busy()) return true;
  channel_.pager_asleep.store(true);
  return channel_.finished.load() == collected_;
}

}  // namespace farheap
