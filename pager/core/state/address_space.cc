#include "pager/core/state/address_space.h"

#include "common/base/check.h"

namespace farheap {

void AddressSpace::Attach(std::unique_ptr<AgentPort> port, Time since) {
  Check(state_ == SpaceState::kNoAgent, "a space that gets an agent has none");
  pid_ = port->pid();
  agent_ = std::make_unique<Agent>(std::move(port));
  state_ = SpaceState::kActive;
  since_ = since;
  waits_before_growth_ = false;
}

void AddressSpace::Pause() {
  Check(agent_ != nullptr, "a space that pauses has an agent");
  if (state_ != SpaceState::kEnded) state_ = SpaceState::kPaused;
}

void AddressSpace::Resume() {
  Check(agent_ != nullptr, "a space that resumes has an agent");
  if (state_ != SpaceState::kEnded) state_ = SpaceState::kActive;
}

void AddressSpace::Detach(Time now) {
  Check(agent_ != nullptr, "a space that loses its agent has one");
  agent_->ForEachOpen([](uint16_t) { FailCheck("an agent that goes has no open order"); });
  agent_.reset();
  if (state_ != SpaceState::kEnded) state_ = SpaceState::kNoAgent;
  since_ = now;
}

Result<AddressSpace*> AddressSpaces::Add(std::unique_ptr<MemoryPort> memory, PageNumber signal_pages,
                                         Time now) {
  auto free = std::find(by_id_.begin(), by_id_.end(), nullptr);
  if (free == by_id_.end()) free = by_id_.emplace(free);
  *free = std::make_unique<AddressSpace>(static_cast<SpaceId>(free - by_id_.begin()), std::move(memory),
                                         owner_, signal_pages, now);
  AddressSpace* space = live_.emplace_back(free->get());
  // The space stays even so, because closing its userfaultfd would turn its far pages into zeros.
  if (const Status watched = space->memory().Watch(space->id()); !watched) return watched.error();
  return space;
}

void AddressSpaces::Remove(SpaceId id) {
  Check(Find(id)->state() == SpaceState::kEnded && Find(id)->agent() == nullptr,
        "a space that is removed has ended");
  std::erase(live_, Find(id));
  by_id_[static_cast<size_t>(id)].reset();
}

AddressSpace* AddressSpaces::Find(SpaceId id) const {
  const auto index = static_cast<size_t>(id);
  return index < by_id_.size() ? by_id_[index].get() : nullptr;
}

AddressSpace* AddressSpaces::FirstFrom(SpaceId id) const {
  for (auto index = static_cast<size_t>(id); index < by_id_.size(); ++index) {
    if (by_id_[index] != nullptr) return by_id_[index].get();
  }
  return nullptr;
}

}  // namespace farheap
