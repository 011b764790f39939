#include "fabric/session/admin.h"

#include <algorithm>
#include <thread>

#include "fabric/session/dial.h"

namespace farheap::fabric {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(200);
constexpr Duration kStuckLimit = std::chrono::seconds(5);
// More than any memserver takes, so that a false one cannot make the list endless.
constexpr size_t kMaxClients = 65536;

Result<Line> DialAdmin(const Url& url, const ConnectOptions& options) {
  if (const Status started = wire::StartCryptography(); !started) return started.error();
  const wire::Identity identity;
  Result<Line> line = Dial(url, options, {wire::Purpose::kAdmin, identity}, Clock::now() + options.timeout);
  if (!line) return Explain("cannot connect to", url, line.error());
  return line;
}

Result<ServerStatus> Inspect(const Line& line, bool drain, Duration timeout) {
  line.channel->Send(wire::Inspect{drain});
  const Result<wire::Summary> summary = Await<wire::Summary>(*line.channel, Clock::now() + timeout);
  if (!summary) return summary.error();
  return ServerStatus{.incarnation = line.incarnation,
                      .capacity_bytes = summary->capacity_bytes,
                      .used_bytes = summary->used_bytes,
                      .quota_bytes = summary->quota_bytes,
                      .grace_seconds = summary->grace_seconds,
                      .uptime_seconds = summary->uptime_seconds,
                      .draining = summary->draining,
                      .version = line.about.version.str()};
}

Status ListClients(const Line& line, Duration timeout, std::vector<ClientStatus>& clients) {
  for (uint64_t serial = 0; clients.size() < kMaxClients;) {
    line.channel->Send(wire::NextClient{serial});
    const Result<wire::ClientEntry> entry = Await<wire::ClientEntry>(*line.channel, Clock::now() + timeout);
    if (!entry) return entry.error();
    serial = entry->serial;
    if (serial == 0) return {};
    clients.push_back({entry->name.str(), entry->used_bytes, entry->connected, entry->stuck});
    const Result<wire::StatedOwner> owner = Await<wire::StatedOwner>(*line.channel, Clock::now() + timeout);
    if (!owner) return owner.error();
    clients.back().owner = {owner->host.str(), owner->user.str(), owner->program.str(), owner->pid};
  }
  return UnexpectedMessage();
}

bool IsEmptyOrStuck(const ClientStatus& client) { return client.used_bytes == 0 || client.stuck; }

}  // namespace

Result<ServerStatus> QueryStatus(const Url& url, const ConnectOptions& options) {
  const Result<Line> line = DialAdmin(url, options);
  if (!line) return line.error();
  Result<ServerStatus> status = Inspect(*line, false, options.timeout);
  const Status listed = status ? ListClients(*line, options.timeout, status->clients) : status.error();
  if (!listed) return Explain("cannot get the status of", url, listed.error());
  return status;
}

Result<ServerStatus> Drain(const Url& url, const ConnectOptions& options, std::optional<Duration> timeout,
                           const std::function<void(const ServerStatus&)>& progress) {
  const Result<Line> line = DialAdmin(url, options);
  if (!line) return line.error();
  const Time start = Clock::now();
  Time last_not_stuck = start;
  while (true) {
    Result<ServerStatus> status = Inspect(*line, true, options.timeout);
    if (status && status->used_bytes == 0) return status;
    const Status listed = status ? ListClients(*line, options.timeout, status->clients) : status.error();
    if (!listed) return Explain("cannot drain", url, listed.error());
    const Time now = Clock::now();
    if (!std::ranges::all_of(status->clients, IsEmptyOrStuck)) last_not_stuck = now;
    if (timeout ? now - start >= *timeout : now - last_not_stuck >= kStuckLimit) return status;
    if (progress) progress(*status);
    std::this_thread::sleep_for(kProgressInterval);
  }
}

}  // namespace farheap::fabric
