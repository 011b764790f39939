#include "host/service/service.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/net/socket.h"
#include "common/os/stop_signals.h"
#include "host/service/hit_lending.h"
#include "host/service/lending.h"
#include "pager/linux/kernel_support.h"
#include "pager/protocol/handshake.h"

namespace farheap {
namespace {

// A caller that floods the service gets no more of a turn than this.
constexpr int kMostMessagesAtOnce = 16;
// Taking many at once frees places in the queue faster than a flood takes them.
constexpr int kMostCallersAtOnce = 256;
constexpr Duration kPatienceForRequest = std::chrono::seconds(5);

bool Refuse(int socket, std::string_view reason) {
  Send(socket, HostMessage{.reason = {reason}});
  return false;
}

}  // namespace

Result<std::unique_ptr<HostService>> HostService::Open(const HostSettings& settings) {
  Result<Poller> callers = Poller::Create();
  Result<Poller> jobs = callers ? Poller::Create() : callers.error();
  if (!jobs) return jobs.error();
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  std::unique_ptr<HostService> service(new HostService(settings, std::move(*callers), std::move(*jobs)));
  if (const Status listening = service->Listen(); !listening) return listening.error();
  service->pools_.emplace(settings);
  return service;
}

Status HostService::Listen() {
  const std::string& path = settings_.socket;
  const auto failure = [&](int code) {
    return SystemError("cannot listen on " + path, code, "run it as root, or give another --socket");
  };
  umask(022);
  std::error_code unknown;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), unknown);
  lock_.Reset(open((path + ".lock").c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!lock_) return failure(errno);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
    return Error{Format("a host service listens on {} already; stop it, or give another --socket", path)};
  if (struct stat about{}; lstat(path.c_str(), &about) == 0 && !S_ISSOCK(about.st_mode))
    return Error{Format("cannot listen on {}: it exists, and is not a socket; give another --socket", path)};
  unlink(path.c_str());
  // The kernel turns other users away, so they cannot fill the queue.
  umask(0177);
  Result<Fd> listener = ListenUnix(path, SOMAXCONN, SOCK_SEQPACKET);
  umask(022);
  if (!listener) return failure(listener.error().code);
  listener_ = std::move(*listener);
  OpenToGroup();
  // The service holds no pages, so it may end with its terminal. SIGHUP stays as it came.
  const sighandler_t on_hangup = std::signal(SIGHUP, SIG_IGN);
  Result<Fd> signals = CatchStopSignals();
  std::signal(SIGHUP, on_hangup);
  if (!signals) return signals.error();
  signals_ = std::move(*signals);
  if (Status added = callers_.Add(signals_.get(), static_cast<uint64_t>(signals_.get())); !added)
    return added;
  return callers_.Add(listener_.get(), static_cast<uint64_t>(listener_.get()));
}

// The socket stays when the service ends, which tells a job that is starting to wait a moment for the next.
void HostService::Serve() {
  // A flood must not take the processor from this thread. Only root can have that.
  setpriority(PRIO_PROCESS, 0, -10);
  while (!stopping_) {
    const bool waits = by_socket_.size() > socket_of_job_.size() || awaits_group_;
    if (waits) run_at_ = std::min(run_at_, Clock::now() + kPatienceForRequest);
    const Time deadline = run_at_;
    HearAll(callers_, deadline == Time::max() ? std::nullopt : std::optional(deadline));
    const Time now = Clock::now();
    if (now < run_at_) continue;
    if (awaits_group_) OpenToGroup();
    HearAll(jobs_, Time());
    std::vector<int> dropped;
    for (const auto& [socket, caller] : by_socket_) {
      if (!caller.joined && now - caller.since >= kPatienceForRequest) dropped.push_back(socket);
    }
    {
      const std::lock_guard lock(mutex_);
      run_at_ = pools_->Run(now, [&](pid_t pager, const HostMessage& grant) {
        // A job that has read nothing for so long joins again when it can.
        if (Send(socket_of_job_.at(pager), grant) != 0) dropped.push_back(socket_of_job_.at(pager));
      });
    }
    for (const int socket : dropped) Drop(socket);
  }
}

void HostService::HearAll(Poller& poller, std::optional<Time> deadline) {
  events_.resize(by_socket_.size() + 2);
  const std::span<epoll_event> events = poller.Wait(events_, deadline);
  const Time now = Clock::now();
  bool accept = false;
  for (const epoll_event& event : events) {
    const auto socket = static_cast<int>(event.data.u64);
    stopping_ = stopping_ || socket == signals_.get();
    accept = accept || socket == listener_.get();
    if (const auto caller = by_socket_.find(socket); caller != by_socket_.end() && !Hear(caller->second, now))
      Drop(socket);
  }
  if (accept) Accept(now);
}

void HostService::OpenToGroup() {
  // Jobs trust a service that is not root's only if it is their own user's.
  if (geteuid() != 0) return;
  const group* found = getgrnam(settings_.group.empty() ? kDefaultHostGroup : settings_.group.c_str());
  // The default group may be made while the service runs.
  awaits_group_ = found == nullptr;
  const char* path = settings_.socket.c_str();
  if (found != nullptr &&
      (lchown(path, 0, found->gr_gid) != 0 || fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW) != 0))
    Log(SystemError("only root can use the host service, because it cannot give its socket to the group",
                    errno, "allow it CAP_CHOWN")
            .message);
}

void HostService::Accept(Time now) {
  for (int i = 0; i < kMostCallersAtOnce; ++i) {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE))
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::optional<ucred> peer = PeerOf(socket.get());
    if (!peer) return;
    const int fd = socket.get();
    if (peer->uid != 0 && callers_of_user_[peer->uid] >= kMostJobsOfAUser) {
      Refuse(fd, Format("the host service takes at most {} jobs of one user; end some", kMostJobsOfAUser));
    } else if (callers_.Add(fd, static_cast<uint64_t>(fd))) {
      ++callers_of_user_[peer->uid];
      by_socket_[fd] = {.socket = std::move(socket), .pid = peer->pid, .user = peer->uid, .since = now};
      continue;
    }
    HangUp(std::move(socket));
  }
}

bool HostService::Hear(Caller& caller, Time now) {
  for (int i = 0; i < kMostMessagesAtOnce; ++i) {
    HostMessage message;
    int passed[kKernelsMostDescriptors];
    const long error = Receive(caller.socket.get(), message, passed);
    Fd descriptor(std::exchange(passed[0], -1));
    const bool stays = error == 0 ? Answer(caller, message, descriptor, now) : error == -EAGAIN;
    Discard(std::move(descriptor));
    for (const int extra : passed) Discard(Fd(extra));
    if (error != 0 || !stays) return stays;
  }
  return true;
}

bool HostService::Answer(Caller& caller, const HostMessage& request, const Fd& descriptor, Time now) {
  const int socket = caller.socket.get();
  const std::lock_guard lock(mutex_);
  if (caller.joined) {
    if (caller.retired) return true;
    if (request.kind == HostMessage::kReport) pools_->OnReport(caller.pid, request, now);
    if (request.kind != HostMessage::kLeavePool) return true;
    pools_->Leave(caller.pid);
    Retire(caller.pid);
    Send(socket, HostMessage{.kind = HostMessage::kDone});
    return false;
  }
  Status status;
  Fd to_lend;
  switch (request.kind) {
    case HostMessage::kLendDevice:
      status = CheckCanLend();
      to_lend = OpenUserfaultDevice();
      break;
    case HostMessage::kReadHits:
      if (Result<Fd> reader = StartReadingHitsFor(caller.user)) {
        to_lend = std::move(*reader);
      } else {
        status = reader.error();
      }
      break;
    case HostMessage::kEnableForks:
      status = EnableForksFor(descriptor, request.features);
      break;
    case HostMessage::kMeasureFile:
      status = MeasureFileFor(caller.user, caller.socket, descriptor,
                              {request.mapping_begin, request.mapping_end});
      if (status) return true;
      break;
    case HostMessage::kListPools:
      for (uint64_t index = 0; const HostMessage& pool : pools_->List(caller.user)) {
        if (index++ - request.jobs < kPoolsInAnAnswer) Send(socket, pool);
      }
      break;
    case HostMessage::kJoinPool:
    case HostMessage::kJoinCgroup:
      status = pools_->Join(caller.pid, caller.user, request, now);
      if (!status) break;
      Retire(caller.pid);
      caller.joined = true;
      socket_of_job_[caller.pid] = socket;
      callers_.Remove(socket);
      run_at_ = std::min(run_at_, now + std::chrono::milliseconds(5));
      return static_cast<bool>(jobs_.Add(socket, static_cast<uint64_t>(socket)));
    default:
      status = Error{"the host service does not know that request; upgrade it"};
  }
  if (!status) return Refuse(socket, status.error().message);
  const int lent = to_lend.get();
  Send(socket, HostMessage{.kind = HostMessage::kDone}, {&lent, 1});
  return false;
}

void HostService::Retire(pid_t pager) {
  if (const auto known = socket_of_job_.extract(pager)) by_socket_.at(known.mapped()).retired = true;
}

void HostService::Drop(int socket) {
  auto node = by_socket_.extract(socket);
  if (!node) return;
  Caller& caller = node.mapped();
  (caller.joined ? jobs_ : callers_).Remove(socket);
  if (caller.joined && !caller.retired) {
    const std::lock_guard lock(mutex_);
    pools_->Disconnect(caller.pid);
    socket_of_job_.erase(caller.pid);
  }
  --callers_of_user_[caller.user];
  HangUp(std::move(caller.socket));
}

std::vector<HostMessage> HostService::ListPools() const {
  const std::lock_guard lock(mutex_);
  return pools_->List();
}

}  // namespace farheap
