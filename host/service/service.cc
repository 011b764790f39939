#include "host/service/service.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/base/format.h"
#include "common/net/socket.h"
#include "host/service/hit_lending.h"
#include "host/service/lending.h"
#include "pager/linux/kernel_support.h"
#include "pager/protocol/handshake.h"

namespace farheap {
namespace {

// A caller that floods the service gets no more of a turn than this.
constexpr int kMostMessagesAtOnce = 16;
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
  // Anybody may connect, and so be told why they are refused.
  umask(0);
  Result<Fd> listener = ListenUnix(path, SOMAXCONN, SOCK_SEQPACKET);
  umask(022);
  if (!listener) return failure(listener.error().code);
  listener_ = std::move(*listener);
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&stops, signal);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  signals_.Reset(signalfd(-1, &stops, SFD_CLOEXEC));
  if (Status added = callers_.Add(signals_.get(), static_cast<uint64_t>(signals_.get())); !added)
    return added;
  return callers_.Add(listener_.get(), static_cast<uint64_t>(listener_.get()));
}

// The socket stays when the service ends, which tells a job that is starting to wait a moment for the next.
void HostService::Serve() {
  while (!stopping_) {
    const bool waits = by_socket_.size() > socket_of_job_.size();
    const Time deadline = std::min(run_at_, waits ? Clock::now() + kPatienceForRequest : Time::max());
    HearAll(callers_, deadline == Time::max() ? std::nullopt : std::optional(deadline));
    const Time now = Clock::now();
    if (now < deadline && now < run_at_) continue;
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

std::optional<gid_t> HostService::Group() {
  // The default group may be made while the service runs.
  const group* found =
      group_ ? nullptr : getgrnam(settings_.group.empty() ? "farheap" : settings_.group.c_str());
  if (found != nullptr) group_ = found->gr_gid;
  return group_;
}

void HostService::Accept(Time now) {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && (errno == EMFILE || errno == ENFILE))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const std::optional<ucred> peer = PeerOf(socket.get());
  if (!peer) return;
  const int fd = socket.get();
  if (!MayUseService(fd, peer->uid == 0 ? std::nullopt : Group())) {
    const std::string group = settings_.group.empty() ? "farheap" : settings_.group;
    Refuse(fd, Format("the host service admits only root and the group '{0}'; join it with 'sudo adduser "
                      "$USER {0}', and log in again",
                      group));
  } else if (peer->uid != 0 && callers_of_user_[peer->uid] >= kMostJobsOfAUser) {
    Refuse(fd, Format("the host service takes at most {} jobs of one user; end some", kMostJobsOfAUser));
  } else if (callers_.Add(fd, static_cast<uint64_t>(fd))) {
    ++callers_of_user_[peer->uid];
    by_socket_[fd] = {std::move(socket), peer->pid, peer->uid, false, now};
    return;
  }
  HangUp(std::move(socket));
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
    if (request.kind == HostMessage::kReport) pools_->OnReport(caller.pid, request, now);
    return true;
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
    case HostMessage::kListPools:
      for (uint64_t index = 0; const HostMessage& pool : pools_->List(caller.user)) {
        if (index++ - request.jobs < kPoolsInAnAnswer) Send(socket, pool);
      }
      break;
    case HostMessage::kJoinPool:
    case HostMessage::kJoinCgroup:
      status = pools_->Join(caller.pid, caller.user, request, now);
      if (!status) break;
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

void HostService::Drop(int socket) {
  auto node = by_socket_.extract(socket);
  if (!node) return;
  Caller& caller = node.mapped();
  (caller.joined ? jobs_ : callers_).Remove(socket);
  if (caller.joined) {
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
