#include "pager/linux/agent/agent_acceptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/log.h"
#include "pager/linux/event_source.h"
#include "pager/linux/kernel_support.h"
#include "pager/protocol/channel.h"
#include "pager/protocol/core_limit.h"

namespace farheap {
namespace {

// Anybody may connect. Beyond this many, the oldest that has not shown the secret is dropped.
constexpr size_t kMaxCallers = 256;

bool Greeted(const std::pair<const uint32_t, PendingAgent>& caller) {
  return caller.second.channel.size() > 0;
}

}  // namespace

AgentAcceptor::AgentAcceptor(const JobCredentials& credentials, Poller& poller, std::function<void()> on_exit)
    : credentials_(credentials),
      poller_(poller),
      on_exit_(std::move(on_exit)),
      device_(OpenUserfaultDevice()) {}

Status AgentAcceptor::Accept(int listener) {
  Fd socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    return SystemError("the pager cannot take another process");
  }
  if (!socket) return {};
  if (callers_.size() >= kMaxCallers) {
    const auto stranger = std::find_if_not(callers_.begin(), callers_.end(), Greeted);
    if (stranger != callers_.end()) Dismiss(stranger->first);
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  if (Status added = poller_.Add(socket.get(), EventSource{EventSource::kCaller, next_id_}.token()); !added)
    return added;
  callers_[next_id_++] = {.socket = std::move(socket), .pid = peer.pid};
  return {};
}

std::optional<PendingAgent> AgentAcceptor::Hear(uint32_t id) {
  const auto found = callers_.find(id);
  if (found == callers_.end()) return std::nullopt;
  PendingAgent& caller = found->second;
  if (!Greeted(*found)) {
    if (!Greet(caller)) Dismiss(id);
    return std::nullopt;
  }
  int passed[5];
  const long error = Receive(caller.socket.get(), caller.request, passed);
  std::array<Fd, 5> descriptors{Fd(passed[0]), Fd(passed[1]), Fd(passed[2]), Fd(passed[3]), Fd(passed[4])};
  auto* next = descriptors.begin();
  if (caller.request.token == 0) caller.userfault = std::move(*next++);
  if (caller.request.has_ring) {
    for (Fd& socket : caller.holding_sockets) socket = std::move(*next++);
    caller.gate = std::move(*next++);
  }
  caller.memory = std::move(*next);
  if (error == -EMFILE) Log(SystemError("the pager cannot take another process", EMFILE).message);
  poller_.Remove(caller.socket.get());
  auto node = callers_.extract(found);
  if (error != 0) return std::nullopt;
  return std::move(node.mapped());
}

bool AgentAcceptor::Greet(PendingAgent& caller) {
  AgentHello hello{};
  int passed[1];
  const long error = Receive(caller.socket.get(), hello, passed);
  const Fd its_stderr(passed[0]);
  if (error != 0 || hello.agent_secret != credentials_.agent_secret) return false;
  if (its_stderr && std::exchange(needs_log_, false))
    borrowed_log_ = dup2(its_stderr.get(), STDERR_FILENO) >= 0;
  if (hello.version != kAgentProtocolVersion) {
    Log("a process of the job uses the library of another farheap release; restart the job");
    return false;
  }
  if (hello.exits != 0) {
    on_exit_();
    return false;
  }
  const Fd memory(memfd_create(credentials_.MemoryName().c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), sizeof(AgentChannel)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    Log(SystemError("cannot make a channel for a process").message);
    return false;
  }
  Result<Mapping> channel = Mapping::Shared(memory.get(), sizeof(AgentChannel));
  if (!channel) {
    Log("cannot make a channel for a process: " + channel.error().message);
    return false;
  }
  reinterpret_cast<AgentChannel*>(channel->data())->replaced_core_limit = kNoDump;
  caller.channel = std::move(*channel);
  const int descriptors[] = {memory.get(), STDERR_FILENO, device_.get()};
  return Send(caller.socket.get(), Welcome{credentials_.pager_secret}, descriptors) == 0;
}

void AgentAcceptor::LetGoOfPipe() {
  struct stat log{};
  if (fstat(STDERR_FILENO, &log) == 0 && (S_ISFIFO(log.st_mode) || (borrowed_log_ && S_ISSOCK(log.st_mode))))
    LetGoOfLog();
}

void AgentAcceptor::LetGoOfLog() {
  const Fd null(open("/dev/null", O_WRONLY | O_CLOEXEC));
  needs_log_ = dup2(null.get(), STDERR_FILENO) >= 0;
}

void AgentAcceptor::Dismiss(uint32_t id) {
  poller_.Remove(callers_.at(id).socket.get());
  callers_.erase(id);
}

bool AgentAcceptor::busy() const { return std::any_of(callers_.begin(), callers_.end(), Greeted); }

}  // namespace farheap
