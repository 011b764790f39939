#include "host/service/lending.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "common/net/socket.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "common/os/worker.h"
#include "host/client/message.h"
#include "pager/linux/kernel_support.h"
#include "pager/protocol/handshake.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

// This does not ask the file itself, whose server may be the caller.
bool IsUserfault(const Fd& descriptor) {
  return ProcDirectory::Self().DescriptorTarget(descriptor.get()).value_or("") == "anon_inode:[userfaultfd]";
}

}  // namespace

std::optional<pid_t> OwnProcess(const Fd& process, uid_t user) {
  const std::optional<uint64_t> number = ProcDirectory::Self().DescriptorInfo(process.get()).Number("Pid");
  if (number.value_or(0) == 0) return std::nullopt;
  const auto pid = static_cast<pid_t>(number.value_or(0));
  const ProcDirectory directory = ProcDirectory::Of(pid);
  struct stat memory{};
  const bool own = std::ranges::count(directory.Status().Numbers("Uid"), user) == 4 &&
                   stat(directory.Path("mem").c_str(), &memory) == 0 && memory.st_uid == user;
  return own || user == 0 ? std::optional(pid) : std::nullopt;
}

// The process can hold up whoever looks at its mappings.
Status MeasureFileFor(uid_t user, const Fd& socket, const Fd& process, ByteRange mapping) {
  constexpr size_t kMostThreadsOfAUser = 16;
  static std::mutex mutex;
  static std::map<uid_t, size_t> threads;
  const std::lock_guard lock(mutex);
  if (threads[user] >= kMostThreadsOfAUser) return Error{"the host service is busy with this user's files"};
  const auto copy = [](const Fd& fd) { return std::make_shared<Fd>(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)); };
  Result<std::thread> thread = StartThread([user, mapping, socket = copy(socket), process = copy(process)] {
    const std::optional<pid_t> pid = OwnProcess(*process, user);
    const std::optional<uint64_t> bytes = pid ? BytesOfMappedFile(*pid, mapping) : std::nullopt;
    // It may have executed a setuid program meanwhile.
    if (bytes && OwnProcess(*process, user) == pid) {
      Send(socket->get(), HostMessage{.kind = HostMessage::kDone, .file_bytes = *bytes});
    } else {
      Send(socket->get(), HostMessage{.reason = {"that is no mapped file of a process of yours"}});
    }
    socket->Reset(-1);
    process->Reset(-1);
    const std::lock_guard own_lock(mutex);
    --threads[user];
  });
  if (!thread) return thread.error();
  thread->detach();
  ++threads[user];
  return {};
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
