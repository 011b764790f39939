#include "filesystem/fuse/session.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdlib>

#include "common/text/text.h"
#include "filesystem/fuse/libfuse_workarounds.h"

namespace farheap::fs {
namespace {

// How many read-aheads and write-backs the kernel may have open at once.
constexpr unsigned kMostInBackground = 32;

void Negotiate(void*, fuse_conn_info* connection) {
  connection->want =
      connection->capable &
      (FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_PARALLEL_DIROPS |
       FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_CACHE_SYMLINKS);
  // The kernel takes this for its longest read too.
  connection->max_write = Reads::kMostBytes;
  connection->max_background = connection->congestion_threshold = kMostInBackground;
}

std::string OptionsFor(const MountSettings& settings) {
  std::vector<std::string> options = settings.kernel_options;
  options.insert(options.end(), {"fsname=farheap", "subtype=farheap", "default_permissions"});
  if (settings.allow_other || geteuid() == 0) options.emplace_back("allow_other");
  return Join(options, ",");
}

// libfuse and fusermount3 explain a failure only on stderr, and in several lines.
Status MountQuietly(fuse_session* session, const std::string& directory) {
  const Fd complaints(memfd_create("complaints", MFD_CLOEXEC));
  const Fd saved(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!complaints || !saved) return SystemError("cannot mount", errno, "raise the limit on open files");
  dup2(complaints.get(), STDERR_FILENO);
  const bool mounted = fuse_session_mount(session, directory.c_str()) == 0;
  dup2(saved.get(), STDERR_FILENO);
  if (mounted) return {};

  std::string text(kPageSize, '\0');
  text.resize(std::max<ssize_t>(0, pread(complaints.get(), text.data(), text.size(), 0)));
  const std::string cause = text.substr(0, text.find('\n'));
  std::string_view cure = "mount on a directory of your own; a container also needs CAP_SYS_ADMIN";
  if (cause.find("exec") != std::string::npos) cure = "install the package fuse3";
  if (cause.find("allow_other") != std::string::npos) cure = "add that line, or leave out --allow-other";
  return Error{Format("cannot mount on {}: {}; {}", Quoted(directory), cause, cure)};
}

// Zero if there is no such directory. Sends no request to the file system, which may be this one.
dev_t DeviceAt(const std::string& directory) {
  struct statx status{};
  if (statx(AT_FDCWD, directory.c_str(), AT_STATX_DONT_SYNC, 0, &status) != 0) return 0;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

}  // namespace

Status FuseSession::Mount(const MountSettings& settings) {
  fuse_lowlevel_ops operations{.init = Negotiate};
  AddNameOperations(operations);
  AddAttributeOperations(operations);
  AddFileOperations(operations);
  const std::string options = OptionsFor(settings);
  const char* words[] = {"farheap", "-o", options.c_str()};
  fuse_args args = FUSE_ARGS_INIT(std::size(words), const_cast<char**>(words));
  fuse_session* session = context_.session =
      fuse_session_new(&args, &operations, sizeof operations, &context_);
  fuse_opt_free_args(&args);
  if (session == nullptr)
    return Error{Format("libfuse refuses the options {}; leave some out", Quoted(options))};

  auto flusher = CacheFlusher::Start([session](uint64_t node, uint64_t offset) {
    fuse_lowlevel_notify_inval_inode(session, node, static_cast<off_t>(offset), 0);
  });
  if (!flusher) return flusher.error();
  context_.flusher = std::move(*flusher);
  if (Status mounted = MountQuietly(session, settings.directory); !mounted) return mounted;
  directory_ = settings.directory;
  device_ = DeviceAt(directory_);
  const fuse_custom_io io{.writev = WriteReply, .read = ReadRequest};
  if (const int error = fuse_session_custom_io(session, &io, fd()))
    return SystemError("cannot use /dev/fuse", -error);
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  return {};
}

FuseSession::~FuseSession() {
  context_.flusher.reset();
  std::free(request_.mem);
  if (context_.session == nullptr) return;
  // libfuse unmounts by name, and after a lazy unmount the name may be another mount's.
  if (DeviceAt(directory_) == device_) fuse_session_unmount(context_.session);
  fuse_session_destroy(context_.session);
}

Result<FuseSession::Outcome> FuseSession::Serve() {
  const int length = fuse_session_receive_buf(context_.session, &request_);
  if (length == -EAGAIN || length == -EINTR) return Outcome::kIdle;
  if (length < 0) return SystemError("cannot read from /dev/fuse", -length, "mount again");
  if (length == 0) return Outcome::kUnmounted;
  fuse_session_process_buf(context_.session, &request_);
  return Outcome::kServed;
}

}  // namespace farheap::fs
