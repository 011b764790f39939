#include "filesystem/volume/directory.h"

namespace farheap::fs {

Node* Directory::Find(std::string_view name) const {
  const auto entry = names_.find(name);
  return entry == names_.end() ? nullptr : entry->second.node;
}

void Directory::Set(std::string_view name, Node& node) {
  const auto [entry, added] = names_.try_emplace(std::string(name), Target{&node, next_position_});
  if (added) positions_.emplace_hint(positions_.end(), next_position_++, entry);
  entry->second.node = &node;
}

void Directory::Remove(std::string_view name) {
  const auto entry = names_.find(name);
  positions_.erase(entry->second.position);
  names_.erase(entry);
}

std::optional<Directory::Entry> Directory::From(uint64_t position) const {
  const auto found = positions_.lower_bound(position);
  if (found == positions_.end()) return std::nullopt;
  const auto& [name, target] = *found->second;
  return Entry{name.c_str(), target.node, target.position};
}

}  // namespace farheap::fs
