#include "host/service/lending.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "common/net/socket.h"
#include "common/os/proc_files.h"
#include "common/os/worker.h"
#include "pager/linux/kernel_support.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

// This does not ask the file itself, whose server may be the caller.
bool IsUserfault(const Fd& descriptor) {
  return ProcDirectory::Self().DescriptorTarget(descriptor.get()).value_or("") == "anon_inode:[userfaultfd]";
}

}  // namespace

bool MayUseService(int socket, std::optional<gid_t> group) {
  const std::optional<ucred> peer = PeerOf(socket);
  if (!peer) return false;
  if (peer->uid == 0 || peer->uid == geteuid() || peer->gid == group) return true;
  socklen_t size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return group && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::ranges::count(groups, *group) > 0;
}

Status CheckCanLend() {
  static const Result<KernelSupport> kernel = ProbeKernel();
  if (kernel && kernel->follows_forks) return {};
  return Error{"the host service lacks CAP_SYS_PTRACE, so it has nothing to lend; run it as root"};
}

Status EnableForksFor(const Fd& userfault, uint64_t features) {
  if (!IsUserfault(userfault)) return Error{"that is not a userfaultfd"};
  uffdio_api api{.api = UFFD_API, .features = features | UFFD_FEATURE_EVENT_FORK};
  if (ioctl(userfault.get(), UFFDIO_API, &api) != 0)
    return SystemError("the host service cannot enable fork events", errno, "run it as root");
  return {};
}

// Closing a socket that lingers, or a file whose FUSE server is stopped, takes as long as the caller likes.
void Discard(Fd descriptor) {
  constexpr int kMostThreads = 64;
  static std::mutex mutex;
  static std::vector<Fd> waiting;
  static int threads = 0;
  if (!descriptor || IsUserfault(descriptor)) return;
  const std::lock_guard lock(mutex);
  waiting.push_back(std::move(descriptor));
  if (threads == kMostThreads) return;
  Result<std::thread> thread = StartThread([] {
    std::unique_lock own(mutex);
    while (!waiting.empty()) {
      const int fd = waiting.back().Release();
      waiting.pop_back();
      own.unlock();
      close(fd);
      own.lock();
    }
    --threads;
  });
  if (!thread) return;
  thread->detach();
  ++threads;
}

void HangUp(Fd socket) {
  shutdown(socket.get(), SHUT_RDWR);
  // A message may be empty, so only the kernel's count shows that no descriptor is left.
  if (ProcDirectory::Self().DescriptorInfo(socket.get()).Number("scm_fds") != 0) Discard(std::move(socket));
}

}  // namespace farheap
