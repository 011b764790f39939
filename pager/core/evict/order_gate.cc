#include "pager/core/evict/order_gate.h"

#include "common/base/format.h"

namespace farheap {
namespace {

using enum Clearance::Verdict;

constexpr Duration kShortestWait = std::chrono::microseconds(50);
// The preload too has a file open for a moment, before it refuses it.
constexpr Duration kWorthWarning = std::chrono::milliseconds(100);

}  // namespace

bool OrderGate::Run(AddressSpace& space) {
  Agent& agent = *space.agent();
  if (!agent.has_unpublished()) return false;
  Agent::Look& look = agent.BeginLook(job_.now);
  const Clearance clearance = agent.port().LookForHazards();
  look.blocked = clearance.verdict == kBlocked;
  if (clearance.verdict == kNotYet || look.blocked) return false;
  if (clearance.verdict != kNotNow) agent.withheld_since.reset();
  if (clearance.verdict == kNotNow && !agent.withheld_since) agent.withheld_since = job_.now;
  if (!agent.withheld_since || job_.now - *agent.withheld_since >= kWorthWarning) Report(space, clearance);
  if (clearance.verdict == kNever) space.KeepLocal();
  if (clearance.verdict != kSafe) pending_.Withhold(space);
  if (!job_.all_local) agent.channel().dumps_allowed = false;
  agent.Publish(job_.now);
  return true;
}

void OrderGate::Report(AddressSpace& space, const Clearance& clearance) {
  if (clearance.reason.empty() || space.kept_local() || !space.agent()->NoteWarning(clearance.verdict))
    return;
  const char* effect = clearance.verdict == kSafe     ? "evicts slowly"
                       : clearance.verdict == kNotNow ? "does not evict for now, so it may exceed the budget"
                                                      : "no longer evicts, so it may exceed the budget";
  job_.port.Warn(Format("process {} {}: {}", space.pid(), effect, clearance.reason));
}

Time OrderGate::Deadline() const {
  Time deadline = Time::max();
  for (const AddressSpace* space : job_.spaces.all()) {
    if (space->agent() == nullptr || !space->agent()->has_unpublished()) continue;
    const std::optional<Agent::Look>& look = space->agent()->look();
    const Duration waited = look ? job_.now - look->since : Duration();
    deadline =
        std::min(deadline, job_.now + std::clamp(waited / 4, kShortestWait, Agent::kStallCheckInterval));
  }
  return deadline;
}

bool OrderGate::Blocked() const {
  return std::ranges::any_of(job_.spaces.all(), [](const AddressSpace* space) {
    return space->agent() != nullptr && space->agent()->look() && space->agent()->look()->blocked;
  });
}

}  // namespace farheap
