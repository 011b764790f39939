#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace farheap::fs {

struct Node;

// The names in one directory. Each has a position that lasts as long as it does, so a listing that is
// interrupted by changes shows every other name exactly once.
class Directory {
 public:
  // The lower ones are for "." and "..".
  static constexpr uint64_t kFirstPosition = 2;

  struct Entry {
    const char* name;
    Node* node;
    uint64_t position;
  };

  Node* Find(std::string_view name) const;
  // Adds the name, or points it at another node.
  void Set(std::string_view name, Node& node);
  // The name must be there.
  void Remove(std::string_view name);
  // The first entry at or after `position`.
  std::optional<Entry> From(uint64_t position) const;
  size_t size() const { return names_.size(); }

  // Null once the directory is removed.
  Node* parent = nullptr;

 private:
  struct Target {
    Node* node;
    uint64_t position;
  };
  using Names = std::map<std::string, Target, std::less<>>;

  Names names_;
  std::map<uint64_t, Names::const_iterator> positions_;
  uint64_t next_position_ = kFirstPosition;
};

}  // namespace farheap::fs
