#include "filesystem/volume/tree.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>

#include "common/base/page.h"

namespace farheap::fs {
namespace {

constexpr uint64_t kXattrBytesPerNode = kKiB;
constexpr uint64_t kXattrOverheadBytes = 128;

uint64_t XattrCost(std::string_view name, std::string_view value) {
  return kXattrOverheadBytes + name.size() + value.size();
}

size_t ListBytes(const Xattrs& xattrs) {
  size_t bytes = 0;
  for (const auto& [name, value] : xattrs) bytes += name.size() + 1;
  return bytes;
}

int CheckNewName(const Node& parent, std::string_view name) {
  if (name.size() > Tree::kLongestName) return ENAMETOOLONG;
  if (parent.links == 0) return ENOENT;
  return parent.directory().Find(name) != nullptr ? EEXIST : 0;
}

bool HasChildren(const Node& node) { return node.is_directory() && node.directory().size() > 0; }

}  // namespace

Tree::Tree(const NewNode& root, uint64_t most_nodes, std::function<void(File&)> discard)
    : most_nodes_(most_nodes), discard_(std::move(discard)), nodes_(kRoot) {
  Node& node = Allocate(root);
  node.links = 2;
  node.directory().parent = &node;
}

uint64_t Tree::FreeNodes() const {
  return most_nodes_ - std::min(most_nodes_, std::max(live_, names_) + xattr_bytes_ / kXattrBytesPerNode);
}

Node& Tree::Allocate(const NewNode& what) {
  if (free_numbers_.empty()) {
    free_numbers_.push_back(nodes_.size());
    nodes_.emplace_back();
  }
  Node& node = *(nodes_[free_numbers_.back()] = std::make_unique<Node>());
  node.number = free_numbers_.back();
  free_numbers_.pop_back();
  ++live_;
  node.generation = generation_++;
  node.mode = what.mode;
  node.uid = what.uid;
  node.gid = what.gid;
  node.accessed = node.modified = node.changed = Now();
  if (S_ISREG(what.mode)) {
    node.body = File();
  } else if (S_ISDIR(what.mode)) {
    node.body = std::make_unique<Directory>();
  } else if (S_ISLNK(what.mode)) {
    node.body = std::string(what.target);
  } else {
    node.body = what.device;
  }
  return node;
}

void Tree::Collect(Node& node) {
  if (node.links > 0 || node.lookups > 0 || node.handles > 0) return;
  if (File* file = std::get_if<File>(&node.body)) discard_(*file);
  if (node.xattrs)
    for (const auto& [name, value] : *node.xattrs) xattr_bytes_ -= XattrCost(name, value);
  --live_;
  free_numbers_.push_back(node.number);
  nodes_[node.number].reset();
}

void Tree::Attach(Node& parent, std::string_view name, Node& node) {
  parent.directory().Set(name, node);
  ++names_;
  ++node.links;
  if (node.is_directory()) {
    ++node.links;
    ++parent.links;
    node.directory().parent = &parent;
  }
  parent.modified = parent.changed = node.changed = Now();
}

void Tree::Disown(Node& parent, Node& node) {
  --names_;
  --node.links;
  if (node.is_directory()) {
    --node.links;
    --parent.links;
    node.directory().parent = nullptr;
  }
  parent.modified = parent.changed = node.changed = Now();
}

Result<Node*> Tree::MakeUnnamed(const Node& parent, const NewNode& what) {
  if (FreeNodes() == 0) return Error{.code = ENOSPC};
  Node& node = Allocate(what);
  if ((parent.mode & S_ISGID) != 0) {
    node.gid = parent.gid;
    if (node.is_directory()) node.mode |= S_ISGID;
  }
  return &node;
}

Result<Node*> Tree::Make(Node& parent, std::string_view name, const NewNode& what) {
  if (const int error = CheckNewName(parent, name)) return Error{.code = error};
  Result<Node*> node = MakeUnnamed(parent, what);
  if (node) Attach(parent, name, **node);
  return node;
}

int Tree::Link(Node& parent, std::string_view name, Node& node) {
  if (const int error = CheckNewName(parent, name)) return error;
  if (FreeNodes() == 0) return ENOSPC;
  Attach(parent, name, node);
  return 0;
}

int Tree::Remove(Node& parent, std::string_view name) {
  Node* node = parent.directory().Find(name);
  if (node == nullptr) return ENOENT;
  if (HasChildren(*node)) return ENOTEMPTY;
  parent.directory().Remove(name);
  Disown(parent, *node);
  Collect(*node);
  return 0;
}

int Tree::Rename(Node& from, std::string_view name, Node& to, std::string_view new_name, unsigned flags,
                 uid_t uid, gid_t gid) {
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT)) != 0) return EINVAL;
  if (new_name.size() > kLongestName) return ENAMETOOLONG;
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  const bool whiteout = (flags & RENAME_WHITEOUT) != 0;
  Node* moved = from.directory().Find(name);
  Node* replaced = to.directory().Find(new_name);
  if (moved == nullptr || to.links == 0 || (exchange && replaced == nullptr)) return ENOENT;
  if (replaced != nullptr && (flags & RENAME_NOREPLACE) != 0) return EEXIST;
  if (replaced == moved) return 0;
  if (replaced != nullptr && !exchange && HasChildren(*replaced)) return ENOTEMPTY;
  if (whiteout && FreeNodes() == 0) return ENOSPC;

  // A name that stays keeps its position, so that a listing under way does not meet it twice.
  Disown(from, *moved);
  if (replaced != nullptr) Disown(to, *replaced);
  Attach(to, new_name, *moved);
  if (exchange) {
    Attach(from, name, *replaced);
  } else if (whiteout) {
    Attach(from, name, Allocate({.mode = S_IFCHR, .uid = uid, .gid = gid}));
  } else {
    from.directory().Remove(name);
  }
  if (replaced != nullptr) Collect(*replaced);
  return 0;
}

int Tree::SetXattr(Node& node, std::string_view name, std::string_view value, int flags) {
  if (!node.xattrs) node.xattrs = std::make_unique<Xattrs>();
  const auto old = node.xattrs->find(name);
  const bool exists = old != node.xattrs->end();
  if (exists && (flags & XATTR_CREATE) != 0) return EEXIST;
  if (!exists && (flags & XATTR_REPLACE) != 0) return ENODATA;
  // Names that could not be listed would be out of every tool's reach.
  if (!exists && ListBytes(*node.xattrs) + name.size() >= XATTR_LIST_MAX) return ENOSPC;
  if (XattrCost(name, value) > FreeNodes() * kXattrBytesPerNode) return ENOSPC;
  if (exists) xattr_bytes_ -= XattrCost(name, old->second);
  xattr_bytes_ += XattrCost(name, value);
  node.xattrs->insert_or_assign(std::string(name), std::string(value));
  node.changed = Now();
  return 0;
}

int Tree::RemoveXattr(Node& node, std::string_view name) {
  if (!node.xattrs) return ENODATA;
  const auto old = node.xattrs->find(name);
  if (old == node.xattrs->end()) return ENODATA;
  xattr_bytes_ -= XattrCost(name, old->second);
  node.xattrs->erase(old);
  node.changed = Now();
  return 0;
}

}  // namespace farheap::fs
