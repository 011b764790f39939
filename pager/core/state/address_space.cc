#include "pager/core/state/address_space.h"

#include <sys/random.h>

#include <algorithm>

namespace farheap {

AddressSpace& AddressSpaces::Add(Userfault userfault, Time now) {
  auto free = std::find(by_id_.begin(), by_id_.end(), nullptr);
  if (free == by_id_.end()) free = by_id_.emplace(free);
  *free = std::make_unique<AddressSpace>(static_cast<SpaceId>(free - by_id_.begin()), std::move(userfault));
  AddressSpace& space = **free;
  while (getrandom(&space.token, sizeof space.token, 0) != sizeof space.token || space.token == 0) {
  }
  space.since = space.probe_at = now;
  live_.push_back(&space);
  return space;
}

void AddressSpaces::Remove(SpaceId id) {
  std::erase(live_, Find(id));
  by_id_[static_cast<size_t>(id)].reset();
}

AddressSpace* AddressSpaces::Find(SpaceId id) const {
  const auto index = static_cast<size_t>(id);
  return index < by_id_.size() ? by_id_[index].get() : nullptr;
}

}  // namespace farheap
