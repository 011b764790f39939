#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "filesystem/volume/node.h"

namespace farheap::fs {

// Every node and name of one mount. Failures are errno values, for the program that asked.
//
// The kernel has checked permissions, the kinds of the nodes, and that no directory moves into itself.
class Tree {
 public:
  static constexpr uint64_t kRoot = 1;
  static constexpr size_t kLongestName = 255;

  struct NewNode {
    mode_t mode = 0;
    uid_t uid = 0;
    gid_t gid = 0;
    dev_t device = 0;
    std::string_view target;
  };

  // `discard` is called for each file just before it is destroyed.
  Tree(const NewNode& root, uint64_t most_nodes, std::function<void(File&)> discard);

  Node& operator[](uint64_t number) { return *nodes_[number]; }

  Result<Node*> Make(Node& parent, std::string_view name, const NewNode& what);
  // As O_TMPFILE does. The caller must keep the node alive.
  Result<Node*> MakeUnnamed(const Node& parent, const NewNode& what);
  int Link(Node& parent, std::string_view name, Node& node);
  // Removes a name of any kind.
  int Remove(Node& parent, std::string_view name);
  // `flags` are renameat2's. The caller's identity is for the whiteout that one of them leaves.
  int Rename(Node& from, std::string_view name, Node& to, std::string_view new_name, unsigned flags,
             uid_t uid, gid_t gid);
  // Ends the node if nothing keeps it alive.
  void Collect(Node& node);

  // `flags` are setxattr's.
  int SetXattr(Node& node, std::string_view name, std::string_view value, int flags);
  int RemoveXattr(Node& node, std::string_view name);

  // Not counting the root.
  uint64_t files() const { return live_ - 1; }
  uint64_t most_nodes() const { return most_nodes_; }
  // As on tmpfs, further hard links and extended attributes use up nodes too.
  uint64_t FreeNodes() const;

 private:
  Node& Allocate(const NewNode& what);
  void Attach(Node& parent, std::string_view name, Node& node);
  // Takes back the links that Attach has counted, and leaves the name in the directory.
  void Disown(Node& parent, Node& node);

  const uint64_t most_nodes_;
  const std::function<void(File&)> discard_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<uint64_t> free_numbers_;
  uint64_t generation_ = 0;
  uint64_t live_ = 0;
  uint64_t names_ = 0;
  uint64_t xattr_bytes_ = 0;
};

}  // namespace farheap::fs
