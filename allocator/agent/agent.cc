#include "allocator/agent/agent.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "allocator/agent/confine.h"
#include "allocator/agent/linux_kernel.h"
#include "allocator/agent/log_line.h"
#include "allocator/agent/order_runner.h"
#include "common/arch/instructions.h"

namespace farheap {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

[[noreturn]] void Exit(long call, int status) {
  while (true) RawSyscall(call, status);
}

long OpenUserfault(int lent_device) {
  const long fd = RawSyscall(SYS_userfaultfd, O_NONBLOCK);
  if (fd >= 0 || lent_device < 0) return fd;
  return RawSyscall(SYS_ioctl, lent_device, USERFAULTFD_IOC_NEW, O_NONBLOCK);
}

long MapChannel(const AgentStart& start, int memory) {
  AgentChannel* channel = &start.agent_memory->channel;
  long result =
      RawSyscall(SYS_mmap, channel, sizeof(AgentChannel), kReadWrite, MAP_SHARED | MAP_FIXED, memory, 0);
  if (SyscallFailed(result)) return result;
  RawSyscall(SYS_madvise, channel, sizeof(AgentChannel), MADV_DONTFORK);
  result = RawSyscall(SYS_mmap, start.marker, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_FIXED, memory, 0);
  return SyscallFailed(result) ? result : 0;
}

long Join(AgentStart& start, int program_stderr, const UserfaultHold& hold, AgentHandles& own) {
  start.failed_step = AgentStep::kConnect;
  long result = ConnectToPager(start.credentials);
  if (result < 0) return result;
  own.socket = static_cast<int>(result);
  Welcome welcome{};
  int lent[kMaxPassedDescriptors];
  const auto& [memory, log, device] = lent;
  result = Send(own.socket, AgentHello{kAgentProtocolVersion, 0, start.credentials.agent_secret},
                {&program_stderr, 1});
  RawSyscall(SYS_close, program_stderr);
  if (result == 0) result = Receive(own.socket, welcome, lent);
  if (result < 0) return result;
  if (welcome.pager_secret != start.credentials.pager_secret) return -EACCES;
  own.log = log;

  start.failed_step = AgentStep::kUserfault;
  const long fresh = start.request.token == 0 ? OpenUserfault(device) : -1;
  if (start.request.token == 0 && fresh < 0) return fresh;
  const int offered = static_cast<int>(fresh);
  start.request.has_ring = hold.sockets()[0] >= 0;
  const long gate = start.request.has_ring ? OpenUserfault(device) : -1;
  if (start.request.has_ring && gate < 0) return gate;

  start.failed_step = AgentStep::kJoin;
  start.request.agent_tid = static_cast<int>(RawSyscall(SYS_gettid));
  result = MapChannel(start, memory);
  for (const int fd : {memory, device}) RawSyscall(SYS_close, fd);
  // With this the pager can finish a move for a stopped agent, even where it may not trace the process.
  const int passed[] = {
      offered, hold.sockets()[0], hold.sockets()[1], static_cast<int>(gate),
      static_cast<int>(RawSyscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY))};
  if (result == 0) result = Send(own.socket, start.request, passed);
  for (const int fd : passed) {
    if (fd != hold.sockets()[0]) RawSyscall(SYS_close, fd);
  }
  int granted[] = {-1, -1};
  if (result == 0) result = Receive(own.socket, start.reply, granted);
  if (result == -ECONNRESET) hold.EmptyNewSocket();
  RawSyscall(SYS_close, hold.sockets()[0]);
  // The pager has died, but the ring may keep the userfaultfd open. The next fault would then wait for ever.
  if (result == -ECONNRESET && start.request.token != 0 && start.agent_memory->channel.accepted) {
    WriteLogLine(own.log, kPagerAndSupervisorDied);
    Exit(SYS_exit_group, kLostPageStatus);
  }
  own.userfault = granted[0];
  own.pager_pipe = granted[1];
  return result < 0 ? result : -start.reply.error;
}

// Sleeps until the pager says something. False if the agent is to end.
bool Listen(const AgentHandles& own, const AgentChannel& channel) {
  AgentMessage message = AgentMessage::kLook;
  long size = RawSyscall(SYS_recvfrom, own.socket, &message, 1, 0, nullptr, nullptr);
  if (size == -EINTR || (size == 1 && message == AgentMessage::kLook)) return true;
  if (size == 1 && (message == AgentMessage::kDetach || message == AgentMessage::kRetire)) return false;
  if (size == 1 && message == AgentMessage::kAlone) {
    const int status = channel.thread_exit_status;
    if (status == SIGKILL) RawSyscall(SYS_tgkill, own.pid, own.tid, SIGKILL);
    if (WIFSIGNALED(status)) RawSyscall(kFatalCall);
    Exit(SYS_exit_group, WEXITSTATUS(status));
  }
  // A message is lost if the pager closes the socket without having read the agent's.
  if (channel.detached) return false;
  if (size != 1) WriteLogLine(own.log, kPagerAndSupervisorDied);
  Exit(SYS_exit_group, kLostPageStatus);
}

// The pager may lack the right to put another user's limit back.
void AllowDumpsIfTold(const AgentChannel& channel) {
  if (channel.dumps_allowed) CoreLimit{channel.replaced_core_limit}.Allow(0);
}

void Serve(const AgentHandles& own, AgentChannel& channel, OrderRunner& runner) {
  while (true) {
    if (!runner.RunBatch()) {
      channel.agent_asleep = true;
      AllowDumpsIfTold(channel);
      if (channel.issued == channel.finished && !Listen(own, channel)) return AllowDumpsIfTold(channel);
      channel.agent_asleep = false;
    } else if (channel.pager_asleep.exchange(false)) {
      const AgentMessage message = AgentMessage::kLook;
      RawSyscall(SYS_sendto, own.socket, &message, 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    }
  }
}

int Main(void* argument) {
  AgentStart& start = *static_cast<AgentStart*>(argument);
  RunAgent(start, [](AgentStart& started) {
    // From here on `started` is gone, and the wake-up may reach a stranger, which futexes allow for.
    started.done = 1;
    RawSyscall(SYS_futex, &started.done, FUTEX_WAKE_PRIVATE, 1);
  });
  Exit(SYS_exit, 0);
}

}  // namespace

long ConnectToPager(const JobCredentials& credentials) {
  long error = 0;
  for (const SocketKind listener : {SocketKind::kAbstract, SocketKind::kPath}) {
    const long socket = RawSyscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET, 0);
    if (socket < 0) return socket;
    const SocketAddress at = credentials.Address(listener);
    const long connected = RawSyscall(SYS_connect, socket, &at.address, at.size);
    if (connected == 0) return socket;
    RawSyscall(SYS_close, socket);
    if (error == 0) error = connected;
  }
  return error;
}

void RunAgent(AgentStart& start, void (*on_started)(AgentStart&)) {
  RawSyscall(SYS_prctl, PR_SET_NAME, kAgentThreadName);
  RawSyscall(SYS_chdir, "/");
  AgentHandles own;
  long error = RawSyscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
  if (error == 0) error = RawSyscall(SYS_close_range, STDIN_FILENO, STDOUT_FILENO, 0);
  const int program_stderr = RawSyscall(SYS_fcntl, STDERR_FILENO, F_GETFD) >= 0 ? STDERR_FILENO : -1;
  AgentMemory& agent_memory = *start.agent_memory;
  UserfaultHold hold(*start.ring, agent_memory.aio_ring);
  if (error == 0) start.failed_step = AgentStep::kHold;
  if (error == 0) error = hold.Prepare(start.request.token == 0, start.filter_allows_ring);
  if (start.mappings_placed != nullptr) std::atomic_ref(*start.mappings_placed) = true;
  if (error == 0) error = Join(start, program_stderr, hold, own);
  if (error == 0) start.failed_step = AgentStep::kHold;
  if (error == 0) error = hold.Hold(own.userfault, start.reply.held_by_ring);
  LinuxKernel kernel(*start.mapping_lock, own.userfault, own.pager_pipe, start.request.agent_tid,
                     agent_memory.channel, start.reply.dumps_are_piped);
  OrderRunner runner(kernel, agent_memory, start.reply.can_move);
  own.pid = static_cast<int>(RawSyscall(SYS_getpid));
  own.tid = start.request.agent_tid;
  if (error == 0) start.failed_step = AgentStep::kConfine;
  if (error == 0) error = Confine(own, agent_memory.code_staging);
  if (error == 0) kernel.ForbidDumps();
  start.reply.error = static_cast<int32_t>(-error);
  if (error != 0 && start.request.token == 0) hold.UnmapRing();
  on_started(start);
  if (error == 0) Serve(own, agent_memory.channel, runner);
  // If the pager has gone already, nobody would read the events of the unmaps that follow.
  RawSyscall(SYS_close, own.userfault);
  hold.Release();
  if (error == 0 && agent_memory.channel.detached) hold.UnmapRing();
}

int StartAgent(AgentStart& start) {
  AgentMemory& agent_memory = *start.agent_memory;
  start.failed_step = AgentStep::kThread;
  start.done = 0;
  long result = RawSyscall(SYS_mprotect, agent_memory.stack, sizeof agent_memory.stack, kReadWrite);
  if (result == 0)
    result = RawSyscall(SYS_mprotect, agent_memory.staging, sizeof agent_memory.staging, kReadWrite);
  // Without CLONE_FS, so that the program can still chroot or enter a mount namespace.
  constexpr long kFlags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES;
  const uint64_t all_signals = ~uint64_t{0};
  uint64_t saved = 0;
  if (result == 0) result = RawSyscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &saved, sizeof saved);
  if (result == 0) {
    result = RawClone(kFlags, agent_memory.below_staging, Main, &start);
    RawSyscall(SYS_rt_sigprocmask, SIG_SETMASK, &saved, nullptr, sizeof saved);
  }
  if (result < 0) return static_cast<int>(-result);
  start.tid = static_cast<int>(result);
  while (start.done == 0) RawSyscall(SYS_futex, &start.done, FUTEX_WAIT_PRIVATE, 0, nullptr);
  if (start.reply.error != 0) AwaitAgentExit(start.tid);
  return start.reply.error;
}

void AwaitAgentExit(int tid) {
  const timespec pause{0, 50'000};
  while (RawSyscall(SYS_tgkill, RawSyscall(SYS_getpid), tid, 0) == 0)
    RawSyscall(SYS_nanosleep, &pause, nullptr);
}

}  // namespace farheap
