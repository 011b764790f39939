#include <fcntl.h>

#include <utility>

#include "filesystem/fuse/libfuse_workarounds.h"
#include "filesystem/fuse/operations.h"

namespace farheap::fs {
namespace {

using Kind = Change::Kind;

ByteRange RangeOf(off_t offset, uint64_t length) {
  return {static_cast<uint64_t>(offset), static_cast<uint64_t>(offset) + length};
}

// Leaves the cached pages alone, and so does not wait.
void InvalidateAttributes(fuse_req_t request, const Node& node) {
  fuse_lowlevel_notify_inval_inode(ContextOf(request).session, node.number, -1, 0);
}

void DropPrivileges(fuse_req_t request, Node& node) {
  if (fuse_req_ctx(request)->uid != 0 && DropSetId(request, node)) InvalidateAttributes(request, node);
}

void AddHandle(fuse_req_t request, Node& node, fuse_file_info& info) {
  ++node.handles;
  info.keep_cache = 1;
  if ((info.flags & O_ACCMODE) == O_RDONLY) return;
  Context& context = ContextOf(request);
  File& file = node.file();
  ++file.writers;
  info.fh = ++context.last_handle;
  context.writers[info.fh] = {file.failures, file.failures};
}

void Open(fuse_req_t request, fuse_ino_t number, fuse_file_info* info) {
  Node& node = NodeOf(request, number);
  const blkcnt_t blocks = StatusOf(node).st_blocks;
  AddHandle(request, node, *info);
  if (StatusOf(node).st_blocks != blocks) InvalidateAttributes(request, node);
  fuse_reply_open(request, info);
}

void Create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, fuse_file_info* info) {
  Tree& tree = VolumeOf(request).tree();
  const Tree::NewNode what = NewNodeFor(request, mode);
  const Result<Node*> node =
      name == kTemporaryFileName ? tree.MakeUnnamed(tree[parent], what) : tree.Make(tree[parent], name, what);
  if (!node) {
    fuse_reply_err(request, node.error().code);
    return;
  }
  AddHandle(request, **node, *info);
  const fuse_entry_param entry = Introduce(**node);
  fuse_reply_create(request, &entry, info);
}

// The kernel reports a failed write-back only to the first close of the file, which may be a reader's.
void Close(fuse_req_t request, fuse_ino_t number, fuse_file_info* info) {
  const uint32_t failures = NodeOf(request, number).file().failures;
  WriteHandle* writer = WriterOf(request, info);
  const bool failed = writer != nullptr && std::exchange(writer->failures_at_close, failures) != failures;
  fuse_reply_err(request, failed ? ENOSPC : 0);
}

void Release(fuse_req_t request, fuse_ino_t number, fuse_file_info* info) {
  Node& node = NodeOf(request, number);
  if (ContextOf(request).writers.erase(info->fh) != 0) {
    --node.file().writers;
    // The kernel keeps its block count through the write-back of a mapping.
    InvalidateAttributes(request, node);
  }
  --node.handles;
  VolumeOf(request).tree().Collect(node);
  fuse_reply_err(request, 0);
}

void Read(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset, fuse_file_info* info) {
  Node& node = NodeOf(request, number);
  if ((info->flags & O_NOATIME) == 0) VolumeOf(request).Accessed(node);
  // A short answer would be taken for zeros. After an error the kernel asks for each page by itself.
  const auto done = [request](bool intact, std::span<const iovec> bytes) {
    if (intact) {
      fuse_reply_iov(request, bytes.data(), static_cast<int>(bytes.size()));
    } else {
      fuse_reply_err(request, EIO);
    }
  };
  if (size > Reads::kMostBytes) return done(false, {});
  VolumeOf(request).reads().Start(node.file(), RangeOf(offset, size), done);
}

// The kernel keeps the times of a file that is written, and sends them by itself.
void Write(fuse_req_t request, fuse_ino_t number, const char* data, size_t size, off_t offset,
           fuse_file_info* info) {
  Node& node = NodeOf(request, number);
  if (!info->writepage) DropPrivileges(request, node);
  // The answer is never a short count, which the kernel would turn into EIO.
  const auto done = [request, size, &node, write_back = info->writepage != 0](int error) {
    if (error != 0 && write_back) {
      ++node.file().failures;
      InvalidateAttributes(request, node);
    }
    error == 0 ? fuse_reply_write(request, size) : fuse_reply_err(request, error);
  };
  const Kind kind = info->writepage ? Kind::kWriteBack : Kind::kWrite;
  const auto* bytes = reinterpret_cast<const std::byte*>(data);
  VolumeOf(request).changes().Start(node.file(), {kind, RangeOf(offset, size), bytes, done});
}

void Allocate(fuse_req_t request, fuse_ino_t number, int mode, off_t offset, off_t length, fuse_file_info*) {
  Change change{.bytes = RangeOf(offset, length),
                .done = [request](int error) { fuse_reply_err(request, error); }};
  switch (mode) {
    case 0:
      change.kind = Kind::kReserveAndGrow;
      break;
    case FALLOC_FL_KEEP_SIZE:
      change.kind = Kind::kReserve;
      break;
    case FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE:
      change.kind = Kind::kPunch;
      break;
    default:
      return change.done(ENOTSUP);
  }
  Node& node = NodeOf(request, number);
  DropPrivileges(request, node);
  VolumeOf(request).changes().Start(node.file(), std::move(change));
}

void ReplySeek(fuse_req_t request, const File& file, uint64_t offset, int whence) {
  const uint64_t number = offset / kPageSize;
  const std::optional<uint64_t> page =
      whence == SEEK_HOLE ? file.pages.NextZeros(number) : file.pages.NextData(number);
  const uint64_t found =
      page ? std::clamp(*page * kPageSize, std::min(offset, file.size), file.size) : file.size;
  if (offset >= file.size || (whence == SEEK_DATA && found == file.size)) {
    fuse_reply_err(request, ENXIO);
  } else {
    fuse_reply_lseek(request, static_cast<off_t>(found));
  }
}

void Seek(fuse_req_t request, fuse_ino_t number, off_t offset, int whence, fuse_file_info*) {
  const File& file = NodeOf(request, number).file();
  if (offset < 0 || file.writers == 0) return ReplySeek(request, file, offset, whence);
  // The kernel asks without writing back first, and `cp` would skip the dirty pages that look like holes.
  const uint64_t first_hole = file.pages.NextZeros(offset / kPageSize) * kPageSize;
  const uint64_t uncertain = std::min(first_hole, RoundDownToPage(file.size));
  ContextOf(request).flusher->Flush(
      number, uncertain, [request, &file, offset, whence] { ReplySeek(request, file, offset, whence); });
}

}  // namespace

// Without handlers, the kernel keeps locks itself, and fsync is its write-back and the errors of that. No
// more is needed, since the store keeps a page that it has taken until the servers have it.
void AddFileOperations(fuse_lowlevel_ops& operations) {
  operations.open = Open;
  operations.create = Create;
  operations.flush = Close;
  operations.release = Release;
  operations.read = Read;
  operations.write = Write;
  operations.fallocate = Allocate;
  operations.lseek = Seek;
}

}  // namespace farheap::fs
