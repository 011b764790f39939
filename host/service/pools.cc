#include "host/service/pools.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/fd.h"
#include "common/os/proc_files.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr Duration kWhileMoving = std::chrono::milliseconds(40);

uint64_t StartOf(pid_t pid) { return ProcessStat::Read(pid).value_or(ProcessStat()).started_at; }

}  // namespace

Pools::Pools(const HostSettings& settings) : record_path_(settings.socket + ".jobs") {
  for (const auto& [name, bytes] : settings.pools) pools_.emplace(Key{name, std::nullopt}, bytes);
  Load(Clock::now());
}

void Pools::Load(Time now) {
  const Fd file(open(record_path_.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat about{};
  if (fstat(file.get(), &about) != 0 || about.st_uid != geteuid()) return;
  std::istringstream record(ReadFile(record_path_, 64 * kMiB).value_or(""));
  std::string name;
  pid_t pager = 0;
  Pool::Terms terms;
  for (uint64_t started_at = 0, held = 0;
       record >> name >> pager >> started_at >> terms.user >> terms.min_bytes >> held;) {
    const auto pool = pools_.find({name, std::nullopt});
    if (pool == pools_.end() || StartOf(pager) != started_at ||
        !pool->second.Join(pager, terms, {.budget_bytes = held}, now))
      continue;
    pool->second.Disconnect(pager);
    members_[pager] = {pool->first, started_at};
  }
}

void Pools::Save() {
  std::string record;
  for (const auto& [pager, member] : members_) {
    const Pool::Job& job = pools_.at(member.pool).jobs().at(pager);
    if (!member.pool.second && job.held > 0)
      record += Format("{} {} {} {} {} {}\n", member.pool.first, pager, member.started_at, job.user,
                       job.min_bytes, job.held);
  }
  const std::string draft = record_path_ + ".new";
  unlink(draft.c_str());
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const bool saved = file && write(file.get(), record.data(), record.size()) == std::ssize(record) &&
                     rename(draft.c_str(), record_path_.c_str()) == 0;
  if (!saved && !std::exchange(warned_, true))
    Log(SystemError("cannot write " + record_path_ +
                    ", so pools may be exceeded for a moment after a restart")
            .message);
}

Status Pools::Join(pid_t pager, uid_t user, const HostMessage& join, Time now) {
  const Key key{join.pool.view(), join.kind == HostMessage::kJoinCgroup ? std::optional(user) : std::nullopt};
  const auto known = members_.find(pager);
  if (known != members_.end()) {
    const Pool::Job& job = pools_.at(known->second.pool).jobs().at(pager);
    if (job.reachable && (job.user != user || pager == 0)) return Error{"this process is in a pool already"};
  }
  const auto is_users = [&](const std::pair<const pid_t, Member>& member) {
    return member.first != pager && pools_.at(member.second.pool).jobs().at(member.first).user == user;
  };
  if (user != 0 && std::ranges::count_if(members_, is_users) >= std::ptrdiff_t{kMostJobsOfAUser})
    return Error{Format("the host service takes at most {} jobs of one user; end some", kMostJobsOfAUser)};
  if (key.second &&
      (!key.first.starts_with("cgroup:") || key.first.size() > 40 || std::ranges::count(key.first, ':') != 1))
    return Error{"that is not the name of a cgroup"};
  const auto pool = key.second ? pools_.try_emplace(key, 0).first : pools_.find(key);
  if (pool == pools_.end()) {
    std::vector<std::string> names;
    for (const auto& [each, unused] : pools_) {
      if (!each.second) names.push_back(each.first);
    }
    return Error{
        Format("the host service has no such pool; add it to the service's settings and restart that{}",
               names.empty() ? "" : ", or use one of: " + farheap::Join(names, ", "))};
  }
  if (Status joined = pool->second.Join(pager, {user, join.min_bytes, join.weight, join.new_terms != 0},
                                        join.report, now);
      !joined)
    return joined;
  if (known != members_.end() && known->second.pool != key) Leave(pager);
  members_[pager] = {key, StartOf(pager)};
  return {};
}

void Pools::OnReport(pid_t pager, const HostMessage& report, Time now) {
  pools_.at(members_.at(pager).pool).OnReport(pager, report.grant, report.report, now);
}

void Pools::Disconnect(pid_t pager) {
  const Key& key = members_.at(pager).pool;
  Pool& pool = pools_.at(key);
  if (!key.second && pool.jobs().at(pager).granted != 0) return pool.Disconnect(pager);
  Leave(pager);
}

void Pools::Leave(pid_t pager) {
  const Key key = members_.extract(pager).mapped().pool;
  pools_.at(key).Leave(pager);
  // The job is told at once, and will not come back to correct an older record.
  if (!key.second) Save();
}

void Pools::ForgetEnded() {
  std::erase_if(members_, [&](const std::pair<const pid_t, Member>& member) {
    Pool& pool = pools_.at(member.second.pool);
    const bool ended = !pool.jobs().at(member.first).reachable &&
                       (member.second.started_at == 0 || StartOf(member.first) != member.second.started_at);
    if (ended) pool.Leave(member.first);
    return ended;
  });
  std::erase_if(pools_, [](const auto& pool) { return pool.first.second && pool.second.jobs().empty(); });
}

Time Pools::Run(Time now, const std::function<void(pid_t, const HostMessage&)>& send) {
  ForgetEnded();
  std::vector<std::pair<pid_t, HostMessage>> grants;
  bool moving = false;
  for (auto& [key, pool] : pools_) {
    for (const Pool::Grant& grant : pool.Run(now)) {
      grants.emplace_back(static_cast<pid_t>(grant.job),
                          HostMessage{.kind = HostMessage::kGrant,
                                      .grant = grant.number,
                                      .pool_bytes = pool.bytes(),
                                      .report = {.budget_bytes = grant.bytes}});
      record_is_stale_ = record_is_stale_ || !key.second;
    }
    moving = moving || pool.Moving(now);
  }
  // The record has every grant before its job does.
  if (std::exchange(record_is_stale_, false)) Save();
  for (const auto& [pager, grant] : grants) send(pager, grant);
  return members_.empty() ? Time::max() : now + (moving ? kWhileMoving : Pool::kRound);
}

std::vector<HostMessage> Pools::List(uid_t user) const {
  std::vector<HostMessage> list;
  for (const auto& [key, pool] : pools_) {
    if (key.second && user != 0 && key.second != user) continue;
    HostMessage& about = list.emplace_back(
        HostMessage{.kind = HostMessage::kPool,
                    .pool = {key.second ? Format("{}:{}", key.first, *key.second) : key.first},
                    .pool_bytes = pool.bytes(),
                    .jobs = pool.jobs().size()});
    for (const auto& [id, job] : pool.jobs()) {
      about.report.budget_bytes += job.granted;
      about.report.local_bytes += job.report.local_bytes;
    }
  }
  return list;
}

}  // namespace farheap
