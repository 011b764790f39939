#include <cstring>

#include "filesystem/fuse/operations.h"

namespace farheap::fs {
namespace {

fuse_entry_param EntryFor(const Node& node) {
  return {.ino = node.number,
          .generation = node.generation,
          .attr = StatusOf(node),
          .attr_timeout = kCacheSeconds,
          .entry_timeout = kCacheSeconds};
}

void ReplyEntry(fuse_req_t request, Node& node) {
  const fuse_entry_param entry = Introduce(node);
  fuse_reply_entry(request, &entry);
}

void Lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  if (std::strlen(name) > Tree::kLongestName) {
    fuse_reply_err(request, ENAMETOOLONG);
  } else if (Node* node = NodeOf(request, parent).directory().Find(name)) {
    ReplyEntry(request, *node);
  } else {
    // Unlike ENOENT, this lets the kernel remember that there is no such name.
    const fuse_entry_param absent{.entry_timeout = kCacheSeconds};
    fuse_reply_entry(request, &absent);
  }
}

void ForgetMany(fuse_req_t request, size_t count, fuse_forget_data* forgotten) {
  for (const fuse_forget_data& each : std::span(forgotten, count)) {
    Node& node = NodeOf(request, each.ino);
    node.lookups -= std::min(node.lookups, each.nlookup);
    VolumeOf(request).tree().Collect(node);
  }
  fuse_reply_none(request);
}

void Forget(fuse_req_t request, fuse_ino_t number, uint64_t lookups) {
  fuse_forget_data forgotten{number, lookups};
  ForgetMany(request, 1, &forgotten);
}

void Make(fuse_req_t request, fuse_ino_t parent, const char* name, const Tree::NewNode& what) {
  const Result<Node*> node = VolumeOf(request).tree().Make(NodeOf(request, parent), name, what);
  if (node) return ReplyEntry(request, **node);
  fuse_reply_err(request, node.error().code);
}

void MakeNode(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  Tree::NewNode what = NewNodeFor(request, mode);
  what.device = device;
  Make(request, parent, name, what);
}

void MakeDirectory(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  Make(request, parent, name, NewNodeFor(request, S_IFDIR | mode));
}

void MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
  Tree::NewNode what = NewNodeFor(request, S_IFLNK | ACCESSPERMS);
  what.target = target;
  Make(request, parent, name, what);
}

void ReadSymlink(fuse_req_t request, fuse_ino_t number) {
  Node& node = NodeOf(request, number);
  VolumeOf(request).Accessed(node);
  fuse_reply_readlink(request, node.target().c_str());
}

void Link(fuse_req_t request, fuse_ino_t number, fuse_ino_t parent, const char* name) {
  Node& node = NodeOf(request, number);
  const int error = VolumeOf(request).tree().Link(NodeOf(request, parent), name, node);
  if (error == 0) return ReplyEntry(request, node);
  fuse_reply_err(request, error);
}

void Remove(fuse_req_t request, fuse_ino_t parent, const char* name) {
  fuse_reply_err(request, VolumeOf(request).tree().Remove(NodeOf(request, parent), name));
}

void Rename(fuse_req_t request, fuse_ino_t from, const char* name, fuse_ino_t to, const char* new_name,
            unsigned flags) {
  Tree& tree = VolumeOf(request).tree();
  const fuse_ctx& caller = *fuse_req_ctx(request);
  fuse_reply_err(request, tree.Rename(tree[from], name, tree[to], new_name, flags, caller.uid, caller.gid));
}

std::optional<Directory::Entry> EntryFrom(Node& node, uint64_t position) {
  const Directory& directory = node.directory();
  if (directory.parent == nullptr) return std::nullopt;
  if (position == 0) return Directory::Entry{".", &node, position};
  if (position == 1) return Directory::Entry{"..", directory.parent, position};
  return directory.From(position);
}

template <bool kWithAttributes>
void List(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, fuse_file_info*) {
  Node& node = NodeOf(request, number);
  std::vector<char> buffer(size);
  size_t filled = 0;
  while (const std::optional<Directory::Entry> entry = EntryFrom(node, offset)) {
    offset = static_cast<off_t>(entry->position + 1);
    const fuse_entry_param described = EntryFor(*entry->node);
    char* const end = buffer.data() + filled;
    const size_t needed =
        kWithAttributes
            ? fuse_add_direntry_plus(request, end, size - filled, entry->name, &described, offset)
            : fuse_add_direntry(request, end, size - filled, entry->name, &described.attr, offset);
    if (needed > size - filled) break;
    filled += needed;
    if (kWithAttributes && entry->position >= Directory::kFirstPosition) ++entry->node->lookups;
  }
  VolumeOf(request).Accessed(node);
  fuse_reply_buf(request, buffer.data(), filled);
}

}  // namespace

fuse_entry_param Introduce(Node& node) {
  ++node.lookups;
  return EntryFor(node);
}

Tree::NewNode NewNodeFor(fuse_req_t request, mode_t mode) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  return {.mode = mode, .uid = caller.uid, .gid = caller.gid};
}

void AddNameOperations(fuse_lowlevel_ops& operations) {
  operations.lookup = Lookup;
  operations.forget = Forget;
  operations.forget_multi = ForgetMany;
  operations.mknod = MakeNode;
  operations.mkdir = MakeDirectory;
  operations.symlink = MakeSymlink;
  operations.readlink = ReadSymlink;
  operations.link = Link;
  operations.unlink = Remove;
  operations.rmdir = Remove;
  operations.rename = Rename;
  operations.readdir = List<false>;
  operations.readdirplus = List<true>;
}

}  // namespace farheap::fs
