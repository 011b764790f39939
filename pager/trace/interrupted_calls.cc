#include "pager/trace/interrupted_calls.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

constexpr long kFutexWaitCall = 455;
// The kernel moves no more than this in one call.
constexpr uint64_t kLongestTransfer = 0x7fff'f000;

// What a descriptor of the thread's is.
struct OpenFile {
  enum Kind : uint8_t {
    kOther,
    kPipe,
    kStream,
    kDatagrams,
    kTerminal,
    kEndless,  // Such as /dev/zero and /dev/urandom.
    kEvents,   // Such as an eventfd, a timerfd or inotify.
  };

  OpenFile(pid_t pid, pid_t tid, uint64_t descriptor) {
    const Fd copy = CopyDescriptor(pid, tid, static_cast<int>(descriptor));
    struct stat status{};
    if (fstat(copy.get(), &status) != 0) return;
    blocks = (fcntl(copy.get(), F_GETFL) & O_NONBLOCK) == 0;
    const auto option = [&](int name) {
      int value = 0;
      socklen_t size = sizeof value;
      getsockopt(copy.get(), SOL_SOCKET, name, &value, &size);
      return value;
    };
    if (S_ISFIFO(status.st_mode)) {
      kind = kPipe;
    } else if (S_ISSOCK(status.st_mode)) {
      kind = option(SO_TYPE) == SOCK_STREAM ? kStream : kDatagrams;
      least_read = static_cast<uint64_t>(option(SO_RCVLOWAT));
    } else if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR) {
      constexpr unsigned kKernelLog = 11;
      kind = minor(status.st_rdev) == kKernelLog ? kEvents : kEndless;
    } else if (termios modes{}; S_ISCHR(status.st_mode) && tcgetattr(copy.get(), &modes) == 0) {
      kind = kTerminal;
      least_read = (modes.c_lflag & ICANON) != 0 ? 1 : modes.c_cc[VMIN];
    } else if (ProcDirectory::Self().DescriptorTarget(copy.get()).value_or("").starts_with("anon_inode:")) {
      kind = kEvents;
    }
  }

  // Whether a read that waits has taken nothing yet.
  bool ReadWaitsEmpty() const { return kind != kOther && kind != kEndless && least_read <= 1; }
  // Whether a write returns only when it has written all, and can wait in the middle.
  bool WritesInParts() const { return blocks && (kind == kPipe || kind == kStream || kind == kTerminal); }

  Kind kind = kOther;
  bool blocks = false;
  uint64_t least_read = 1;
};

// Whether a call that waits has done nothing so far, so that making it again only starts its timeout again.
bool CanBeRepeated(pid_t pid, pid_t tid, const SystemCallState& call) {
  const auto& arguments = call.arguments;
  const auto file = [&] { return OpenFile(pid, tid, arguments[0]); };
  switch (call.number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_accept:
    case SYS_accept4:
      return true;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      return arguments[1] <= 1;
    case SYS_io_uring_enter:
      // It returns success if it has submitted anything, or if anything has completed.
      return static_cast<uint32_t>(arguments[1]) == 0 && static_cast<uint32_t>(arguments[2]) <= 1 &&
             (arguments[3] & IORING_ENTER_SQ_WAIT) == 0;
    case SYS_read:
    case SYS_readv:
      return file().ReadWaitsEmpty();
    case SYS_recvfrom:
      return (arguments[3] & MSG_WAITALL) == 0 && file().ReadWaitsEmpty();
    case SYS_recvmsg:
      return (arguments[2] & MSG_WAITALL) == 0 && file().ReadWaitsEmpty();
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg: {
      const OpenFile::Kind kind = file().kind;
      return kind == OpenFile::kDatagrams ||
             (kind == OpenFile::kPipe && call.number == SYS_write && arguments[2] <= PIPE_BUF);
    }
    default:
      return false;
  }
}

// The kernel resumes these by itself, with the time that was left.
bool Resumes(long call) {
  constexpr long kCalls[] = {
      SYS_futex,           SYS_futex_waitv, kFutexWaitCall, SYS_nanosleep,       SYS_clock_nanosleep,
      SYS_restart_syscall, SYS_poll,        SYS_ppoll,      SYS_select,          SYS_pselect6,
      SYS_wait4,           SYS_waitid,      SYS_pause,      SYS_rt_sigsuspend,   SYS_flock,
      SYS_fcntl,           SYS_msgrcv,      SYS_msgsnd,     SYS_mq_timedreceive, SYS_mq_timedsend};
  return std::ranges::count(kCalls, call) > 0;
}

std::vector<ByteRange> ReadBuffers(const ProcessMemory& memory, uint64_t address, uint64_t count) {
  std::vector<iovec> entries(std::min<uint64_t>(count, IOV_MAX));
  if (!memory.Read(address, std::as_writable_bytes(std::span(entries)))) return {};
  std::vector<ByteRange> buffers;
  for (const iovec& entry : entries) {
    const auto begin = reinterpret_cast<uint64_t>(entry.iov_base);
    buffers.push_back({begin, begin + entry.iov_len});
  }
  return buffers;
}

// One call of the form NUMBER(descriptor, address, size, flags) for each buffer that is left after `done`
// bytes.
std::vector<Continuation> ForRestOf(const std::vector<ByteRange>& buffers, uint64_t done, long number,
                                    uint64_t descriptor, uint64_t flags = 0) {
  std::vector<Continuation> rest;
  uint64_t offset = 0;
  for (const ByteRange buffer : buffers) {
    const ByteRange part = ByteRange{offset, offset + buffer.size()}.Clip({done, kLongestTransfer});
    if (!part.empty()) {
      rest.push_back({number,
                      {descriptor, buffer.begin + (part.begin - offset), part.size(), flags},
                      static_cast<long>(part.size())});
    }
    offset += buffer.size();
  }
  return rest;
}

std::vector<Continuation> ContinueTransfer(pid_t pid, pid_t tid, const SystemCallState& call, uint64_t done,
                                           const ProcessMemory& memory) {
  const auto& arguments = call.arguments;
  const auto is = [&](long one, long other) { return call.number == one || call.number == other; };
  const bool has_header = is(SYS_sendmsg, SYS_recvmsg);
  const auto header = has_header ? memory.Get<msghdr>(arguments[1]) : msghdr{};
  const std::vector<ByteRange> buffers =
      has_header ? ReadBuffers(memory, reinterpret_cast<uint64_t>(header.msg_iov), header.msg_iovlen)
      : is(SYS_writev, SYS_readv) ? ReadBuffers(memory, arguments[1], arguments[2])
                                  : std::vector<ByteRange>{{arguments[1], arguments[1] + arguments[2]}};
  const uint64_t flags = arguments[has_header ? 2 : 3];
  const OpenFile file(pid, tid, arguments[0]);
  if (is(SYS_write, SYS_writev) && file.WritesInParts())
    return ForRestOf(buffers, done, SYS_write, arguments[0]);
  if (is(SYS_read, SYS_readv) && file.kind == OpenFile::kEndless)
    return ForRestOf(buffers, done, SYS_read, arguments[0]);
  if (file.kind != OpenFile::kStream || !file.blocks) return {};
  // The program counts one notification for each call with MSG_ZEROCOPY.
  if (is(SYS_sendto, SYS_sendmsg) && (flags & (MSG_DONTWAIT | MSG_ZEROCOPY)) == 0)
    return ForRestOf(buffers, done, SYS_sendto, arguments[0], flags & ~uint64_t{MSG_FASTOPEN});
  // A continuation would drop control messages.
  if (is(SYS_recvfrom, SYS_recvmsg) && header.msg_control == nullptr &&
      (flags & (MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL)
    return ForRestOf(buffers, done, SYS_recvfrom, arguments[0], flags);
  return {};
}

}  // namespace

HarmOfStop JudgeStop(pid_t pid, pid_t tid) {
  const SystemCallState call = SystemCallState::Read(pid, tid);
  if (!call.known || call.number < 0) return HarmOfStop::kRunning;
  if (Resumes(call.number)) return HarmOfStop::kNone;
  return CanBeRepeated(pid, tid, call) ? HarmOfStop::kTimeoutRestarts : HarmOfStop::kUnsafe;
}

bool FailsWithoutEffect(long call) {
  // The calls on sockets do so if the socket has a timeout.
  constexpr long kCalls[] = {SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                             SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
                             SYS_read,       SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
                             SYS_recvmmsg,   SYS_accept,      SYS_accept4,      SYS_connect,
                             SYS_write,      SYS_writev,      SYS_sendto,       SYS_sendmsg,
                             SYS_sendmmsg,   SYS_sendfile,    SYS_splice};
  return std::ranges::count(kCalls, call) > 0;
}

std::vector<Continuation> ContinuationsOf(pid_t pid, pid_t tid, const SystemCallState& call, long result,
                                          const ProcessMemory& memory) {
  if (result < 0 || (result == 0 && call.number != SYS_io_uring_enter)) return {};
  const auto done = static_cast<uint64_t>(result);
  Continuation rest{call.number, call.arguments, 0};
  auto& arguments = rest.arguments;
  // Takes what is done off the count at `index`. False if nothing is left.
  const auto reduce = [&](size_t index) {
    const uint64_t wanted = std::min(arguments[index], kLongestTransfer);
    arguments[index] = wanted - done;
    return done < wanted;
  };
  switch (call.number) {
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return ContinueTransfer(pid, tid, call, done, memory);
    case SYS_getrandom:
      arguments[0] += done;
      if (reduce(1)) return {rest};
      return {};
    case SYS_sendfile: {
      // Into a pipe it returns as soon as that is full, and the caller may be the reader.
      const OpenFile to(pid, tid, arguments[0]);
      if (to.blocks && to.kind != OpenFile::kPipe && reduce(3)) return {rest};
      return {};
    }
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      arguments[3] += done * sizeof(io_event);
      if (reduce(1) && reduce(2)) return {rest};
      return {};
    case SYS_io_uring_enter:
      // It waits only if it has submitted all. The continuation returns at once if the wait was over.
      if (static_cast<uint32_t>(std::exchange(arguments[1], 0)) == done &&
          (arguments[3] & (IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAIT)) != 0)
        return {rest};
      return {};
    default:
      return {};
  }
}

}  // namespace farheap
