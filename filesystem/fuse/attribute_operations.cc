#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include "filesystem/fuse/operations.h"

namespace farheap::fs {
namespace {

void ReplyAttributes(fuse_req_t request, const Node& node) {
  const struct stat status = StatusOf(node);
  fuse_reply_attr(request, &status, kCacheSeconds);
}

// A write into the page cache never reaches the daemon, so a program that does not close its file would
// go on for ever on a full mount. But it does ask for attributes that have been invalidated, with its
// handle, and fails if that does.
bool ShouldFailWrite(fuse_req_t request, Node& node, const fuse_file_info* info) {
  WriteHandle* writer = WriterOf(request, info);
  if (writer == nullptr) return false;
  const uint32_t failures = node.file().failures;
  return std::exchange(writer->failures_at_write, failures) != failures &&
         VolumeOf(request).account().Spent();
}

void GetAttributes(fuse_req_t request, fuse_ino_t number, fuse_file_info* info) {
  Node& node = NodeOf(request, number);
  if (!ShouldFailWrite(request, node, info)) return ReplyAttributes(request, node);
  fuse_reply_err(request, ENOSPC);
}

void Apply(fuse_req_t request, Node& node, const struct stat& wanted, int fields) {
  const auto has = [fields](int field) { return (fields & field) != 0; };
  const timespec now = Now();
  if (has(FUSE_SET_ATTR_SIZE)) {
    node.modified = now;
    if (fuse_req_ctx(request)->uid != 0) DropSetId(request, node);
  }
  // Before a write, the kernel asks to change nothing if it leaves a set-group-ID bit to the file system.
  if ((fields == 0 || has(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) && !node.is_directory())
    DropSetId(request, node);
  if (has(FUSE_SET_ATTR_UID)) node.uid = wanted.st_uid;
  if (has(FUSE_SET_ATTR_GID)) node.gid = wanted.st_gid;
  if (has(FUSE_SET_ATTR_MODE)) node.mode = (node.mode & S_IFMT) | (wanted.st_mode & ALLPERMS);
  if (has(FUSE_SET_ATTR_ATIME)) node.accessed = has(FUSE_SET_ATTR_ATIME_NOW) ? now : wanted.st_atim;
  if (has(FUSE_SET_ATTR_MTIME)) node.modified = has(FUSE_SET_ATTR_MTIME_NOW) ? now : wanted.st_mtim;
  node.changed = has(FUSE_SET_ATTR_CTIME) ? wanted.st_ctim : now;
  ReplyAttributes(request, node);
}

void SetAttributes(fuse_req_t request, fuse_ino_t number, struct stat* wanted, int fields, fuse_file_info*) {
  Node& node = NodeOf(request, number);
  if ((fields & FUSE_SET_ATTR_SIZE) == 0) return Apply(request, node, *wanted, fields);
  const auto done = [request, &node, wanted = *wanted, fields](int error) {
    if (error == 0) return Apply(request, node, wanted, fields);
    fuse_reply_err(request, error);
  };
  const ByteRange from_size{.begin = static_cast<uint64_t>(wanted->st_size)};
  VolumeOf(request).changes().Start(node.file(), {Change::Kind::kResize, from_size, nullptr, done});
}

// This leaves out access control lists, which would be kept but not obeyed.
bool IsSupported(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("trusted.") || name.starts_with("security.");
}

// A caller that offers no space asks how much is needed.
void ReplySized(fuse_req_t request, std::string_view bytes, size_t space) {
  if (space == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (space < bytes.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, bytes.data(), bytes.size());
  }
}

void SetXattr(fuse_req_t request, fuse_ino_t number, const char* name, const char* value, size_t size,
              int flags) {
  Tree& tree = VolumeOf(request).tree();
  fuse_reply_err(request,
                 IsSupported(name) ? tree.SetXattr(tree[number], name, {value, size}, flags) : ENOTSUP);
}

void GetXattr(fuse_req_t request, fuse_ino_t number, const char* name, size_t space) {
  if (const Xattrs* xattrs = NodeOf(request, number).xattrs.get()) {
    const auto found = xattrs->find(name);
    if (found != xattrs->end()) return ReplySized(request, found->second, space);
  }
  fuse_reply_err(request, IsSupported(name) ? ENODATA : ENOTSUP);
}

void ListXattrs(fuse_req_t request, fuse_ino_t number, size_t space) {
  std::string names;
  if (const Xattrs* xattrs = NodeOf(request, number).xattrs.get()) {
    for (const auto& [name, value] : *xattrs) {
      if (fuse_req_ctx(request)->uid == 0 || !name.starts_with("trusted."))
        names.append(name).push_back('\0');
    }
  }
  ReplySized(request, names, space);
}

void RemoveXattr(fuse_req_t request, fuse_ino_t number, const char* name) {
  Tree& tree = VolumeOf(request).tree();
  fuse_reply_err(request, IsSupported(name) ? tree.RemoveXattr(tree[number], name) : ENOTSUP);
}

void GetUsage(fuse_req_t request, fuse_ino_t) {
  const struct statvfs usage = VolumeOf(request).Usage();
  fuse_reply_statfs(request, &usage);
}

}  // namespace

bool DropSetId(fuse_req_t request, Node& node) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  bool member = (node.mode & S_ISGID) == 0 || caller.uid == 0 || caller.gid == node.gid;
  if (!member) {
    std::vector<gid_t> groups(NGROUPS_MAX);
    groups.resize(std::clamp(fuse_req_getgroups(request, NGROUPS_MAX, groups.data()), 0, NGROUPS_MAX));
    member = std::ranges::find(groups, node.gid) != groups.end();
  }
  return DropSetId(node, member);
}

void AddAttributeOperations(fuse_lowlevel_ops& operations) {
  operations.getattr = GetAttributes;
  operations.setattr = SetAttributes;
  operations.setxattr = SetXattr;
  operations.getxattr = GetXattr;
  operations.listxattr = ListXattrs;
  operations.removexattr = RemoveXattr;
  operations.statfs = GetUsage;
}

}  // namespace farheap::fs
