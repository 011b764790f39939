#include <sched.h>

#include <algorithm>

#include "cli/doctor/checks.h"
#include "common/os/mapping.h"
#include "common/os/poller.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "fabric/connection.h"
#include "fabric/session/admin.h"

namespace farheap::doctor {
namespace {

using enum Severity;
using fabric::Completion;

// Small enough for any link's one packet, and large enough for many full ones.
constexpr size_t kPingBytes = 64;
constexpr size_t kBurstBytes = 16 * kPageSize;
constexpr Duration kSilence = std::chrono::seconds(5);

// One operation at a time on one borrowed slab.
class Trial {
 public:
  Trial(fabric::Connection& connection, std::span<std::byte> buffers)
      : connection_(connection), out_(buffers.first(kBurstBytes)), back_(buffers.last(kBurstBytes)) {}

  // False if the server refuses.
  Result<bool> Borrow() {
    connection_.Grant(0);
    const Result<Completion> done = Await();
    if (!done) return done.error();
    slab_ = done->slab;
    return done->kind == Completion::Kind::kGranted;
  }

  // Fails with EBADMSG if other bytes come back.
  Status WriteAndReadBack(size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) out_[i] = static_cast<std::byte>((i + bytes) % 251);
    connection_.Write({slab_, 0}, out_.first(bytes), 0);
    if (const Result<Completion> done = Await(); !done) return done.error();
    return ReadBack(bytes);
  }

  Status ReadBack(size_t bytes) {
    std::ranges::fill(back_, std::byte{0});
    if (Status read = Read(bytes); !read) return read;
    if (std::equal(out_.begin(), out_.begin() + static_cast<ptrdiff_t>(bytes), back_.begin())) return {};
    return Error{"other bytes came back than were written", EBADMSG};
  }

  // Sorted.
  Result<std::vector<Duration>> TimePageReads() {
    constexpr size_t kReads = 1000;
    const Time end = Clock::now() + std::chrono::seconds(1);
    std::vector<Duration> times;
    do {
      const Time start = Clock::now();
      if (const Status read = Read(kPageSize); !read) return read.error();
      times.push_back(Clock::now() - start);
    } while (times.size() < kReads && Clock::now() < end);
    std::sort(times.begin(), times.end());
    return times;
  }

 private:
  Status Read(size_t bytes) {
    connection_.Read({slab_, 0}, back_.first(bytes), 0, fabric::Priority::kDemand);
    if (const Result<Completion> done = Await(); !done) return done.error();
    return {};
  }

  // Spins at first, as the pager does, so that the times are those that a job would see.
  Result<Completion> Await() {
    constexpr Duration kSpin = std::chrono::microseconds(200);
    constexpr Duration kLongestSleep = std::chrono::milliseconds(10);
    for (const Time start = Clock::now(); Clock::now() < start + 2 * kSilence;) {
      Completion done;
      const Result<size_t> count = connection_.Poll({&done, 1});
      if (!count) return count.error();
      if (*count == 1) return done;
      if (Clock::now() < start + kSpin) {
        sched_yield();
      } else if (connection_.PrepareToSleep() != Duration::zero()) {
        static_cast<void>(WaitFor(connection_.wake_fd(), EPOLLIN, Clock::now() + kLongestSleep));
      }
    }
    return Error{"the server does not answer", ETIMEDOUT};
  }

  fabric::Connection& connection_;
  std::span<std::byte> out_;
  std::span<std::byte> back_;
  fabric::SlabId slab_{};
};

std::string ConnectFix(const fabric::Url& url, const Error& error) {
  std::string start =
      Format("on that host: memserver --listen {} --capacity SIZE --key-file FILE", url.ToString());
  switch (error.code) {
    case EACCES:
      return "copy the file of the server's --key-file here, chmod 600 it, and pass it as --key-file; pass "
             "none to a server that has none";
    case EPROTONOSUPPORT:
      return "check the port, and that 'memserver --version' there agrees with 'farheap --version' here";
    case ENODEV:
      return Format(
          "put right the rdma findings above, and check that 'ip route get {}' leaves by an RDMA interface; "
          "or use tcp://",
          url.host);
    case ENOMEM:
    case EPERM:
      return "put right the memlock finding above: ulimit -l unlimited";
    case ECONNREFUSED:
    case ENOENT:
      return start;
    default:
      if (url.scheme == fabric::Scheme::kShm) return start;
      return Format("check that the server runs, that 'ping {}' works, and that firewalls pass {}", url.host,
                    url.scheme == fabric::Scheme::kRdma
                        ? "UDP port 4791 (RoCE), or UDP port 3935 and any TCP port (iWARP with iwpmd)"
                        : Format("TCP port {}", url.port));
  }
}

Finding BurstFailure(const fabric::Url& url, const Error& error) {
  const std::string name = url.ToString();
  if (error.code == EBADMSG) {
    return {kBlocker, "server-pages", Format("{}: {}", name, error.message),
            Format("take it out of use (farheap drain {}) and test its RAM and its adapter", name)};
  }
  return {kBlocker, "server-pages",
          Format("{} moves small messages but not whole pages, which points to an MTU mismatch ({})", name,
                 WithoutCure(error.message)),
          Format("set one MTU on both hosts and every switch between (sudo ip link set INTERFACE mtu 4200), "
                 "until 'ping -M do -s 4150 {}' works",
                 url.host)};
}

Finding MovePages(const fabric::Url& url, fabric::Connection& connection, std::span<std::byte> buffers) {
  const std::string name = url.ToString();
  const auto broken = [&](const Error& error) {
    return Finding{kBlocker, "server-pages", Format("{} broke off: {}", name, WithoutCure(error.message)),
                   "read the server's log (journalctl -u memserver) and the link's errors (ip -s link)"};
  };
  Trial trial(connection, buffers);
  const Result<bool> lent = trial.Borrow();
  if (!lent) return broken(lent.error());
  if (!*lent && connection.server().draining) {
    return {kBlocker, "server-pages", name + " is draining or drained, and lends nothing",
            "on that host: sudo systemctl restart memserver"};
  }
  if (!*lent && connection.server().cannot_lend) {
    return {kBlocker, "server-pages", name + " has room, but cannot register or allocate it",
            "on that host: journalctl -u memserver"};
  }
  if (!*lent) {
    return {kBlocker, "server-pages", name + " is full",
            "raise its --capacity or --quota, or see who holds it: farheap status " + name};
  }
  if (const Status ping = trial.WriteAndReadBack(kPingBytes); !ping) {
    return ping.error().code == EBADMSG ? BurstFailure(url, ping.error()) : broken(ping.error());
  }
  if (const Status burst = trial.WriteAndReadBack(kBurstBytes); !burst)
    return BurstFailure(url, burst.error());
  const Result<std::vector<Duration>> times = trial.TimePageReads();
  if (!times) return broken(times.error());
  return {kOk, "server-pages",
          Format("{} returns whole pages intact; the latency of a 4 KiB read is {} (p50), {} (p99)", name,
                 FormatDuration((*times)[times->size() / 2]),
                 FormatDuration((*times)[times->size() * 99 / 100]))};
}

// The slab that MovePages has borrowed still holds its last burst.
Finding ResumeSession(const fabric::Url& url, const fabric::ConnectOptions& options, fabric::Connection& old,
                      std::span<std::byte> buffers) {
  old.Break();
  const Time start = Clock::now();
  const Result<std::unique_ptr<fabric::Connection>> resumed =
      fabric::Resume(url, options, buffers, *old.resume_token());
  const Duration took = Clock::now() - start;
  const Status intact = resumed ? Trial(**resumed, buffers).ReadBack(kBurstBytes) : resumed.error();
  if (intact)
    return {kOk, "server-resume",
            Format("{} takes a broken session up again in {}, with its pages", url.ToString(),
                   FormatDuration(took))};
  return {kWarning, "server-resume",
          Format("{} does not take a broken session up again: {}", url.ToString(),
                 WithoutCure(intact.error().message)),
          "read the server's log (journalctl -u memserver), and check that its --grace is not zero"};
}

Findings CheckAddress(const fabric::Url& url, fabric::ConnectOptions options) {
  const Result<Mapping> buffers = Mapping::Anonymous(2 * kBurstBytes);
  if (!buffers) return {{kBlocker, "server", buffers.error().message, "ulimit -v unlimited"}};
  options.silence = kSilence;
  const Result<std::unique_ptr<fabric::Connection>> connection =
      fabric::Connect(url, options, buffers->bytes());
  if (!connection)
    return {
        {kBlocker, "server", WithoutCure(connection.error().message), ConnectFix(url, connection.error())}};
  const fabric::ServerState state = (*connection)->server();
  const Result<fabric::ServerStatus> status = fabric::QueryStatus(url, options);
  const Finding reached = {kOk, "server",
                           Format("{}{}; {} of its {} is on offer, and it is version {}", url.ToString(),
                                  options.key ? " has the same key" : " answers, and asks for no key",
                                  FormatSize(state.free_bytes), FormatSize(state.capacity_bytes),
                                  status ? status->version : "unknown")};
  const Finding moved = MovePages(url, **connection, buffers->bytes());
  if (moved.severity != kOk) return {reached, moved};
  return {reached, ResumeSession(url, options, **connection, buffers->bytes()), moved};
}

}  // namespace

Finding CheckEtcd(const std::string& url, const Status& listed) {
  if (listed) return {kOk, "etcd", url + " answers"};
  const std::string& message = listed.error().message;
  const std::string cause = WithoutCure(message);
  return {kBlocker, "etcd", cause, message.substr(std::min(cause.size() + 2, message.size()))};
}

Findings CheckServer(const fabric::Url& url, const fabric::ConnectOptions& options) {
  const Result<std::vector<fabric::Url>> addresses = fabric::Resolve(url);
  if (!addresses) {
    return {{kBlocker, "server", WithoutCure(addresses.error().message),
             Format("correct the name or add it to /etc/hosts, until 'getent hosts {}' finds it", url.host)}};
  }
  Findings findings;
  bool any_works = false;
  for (const fabric::Url& address : *addresses) {
    const Findings more = CheckAddress(address, options);
    any_works = any_works || !AnyBlocker(more);
    findings.insert(findings.end(), more.begin(), more.end());
  }
  // A job uses whichever addresses of a name work.
  for (Finding& finding : findings) {
    if (any_works && finding.severity == kBlocker) finding.severity = kWarning;
  }
  return findings;
}

}  // namespace farheap::doctor
