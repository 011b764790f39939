#include "host/service/pool.h"

#include <algorithm>
#include <ranges>

#include "common/base/format.h"
#include "common/base/less.h"
#include "common/base/page.h"
#include "common/os/memory_limit.h"
#include "common/text/size.h"

namespace farheap {
namespace {

using Job = Pool::Job;
using std::chrono::seconds;

constexpr uint64_t kLeastStalledPpm = 1000;
// Memory moves only to a job that it helps this much more, so it does not go back and forth between equals.
constexpr double kAdvantage = 1.5;
constexpr double kGainKeptEachRound = 0.9;
// A job that has just needed memory gives up little at first, and more in each round that does it no harm.
constexpr double kSmallestStep = 1.0 / 256;
constexpr double kLargestStep = 1.0 / 8;
constexpr Duration kStuckAfter = seconds(1);
constexpr Duration kWrittenOffAfter = seconds(5);

bool Stuck(const Job& job, Time now) {
  return !job.reachable || (job.held > job.granted && now - job.progress_at > kStuckAfter);
}

// Whether its budget is what makes it wait.
bool Short(const Job& job, Time now) {
  return now - job.reported_at < 3 * Pool::kRound && job.report.stalled_ppm >= kLeastStalledPpm &&
         job.report.evicted_bytes > 0;
}

// With the pager's headroom, and a little to grow in.
uint64_t Used(const Job& job) { return job.report.local_bytes + job.report.local_bytes / 6 + kMiB; }

uint64_t Wanted(const Job& job) { return std::max(job.report.wanted_bytes, job.min_bytes); }

struct UserSums {
  uint64_t bytes = 0;
  uint64_t granted = 0;  // To the jobs that can be reached.
};

std::map<uid_t, UserSums> SumByUser(const std::map<Pool::JobId, Job>& jobs,
                                    const std::function<uint64_t(const Job&)>& bytes) {
  std::map<uid_t, UserSums> sums;
  for (const auto& [id, job] : jobs) {
    sums[job.user].bytes += bytes(job);
    sums[job.user].granted += job.reachable ? job.granted : 0;
  }
  return sums;
}

}  // namespace

Status Pool::Join(JobId id, Terms terms, const PoolReport& report, Time now) {
  terms.min_bytes = std::max(RoundUpToPage(std::min(terms.min_bytes, UINT64_MAX / 2)), kSmallestBudget);
  terms.weight = std::clamp<uint64_t>(terms.weight, 1, kMostWeight);
  if ((report.budget_bytes == 0 || terms.are_new) && !follows_limit_) {
    std::map<uid_t, uint64_t> promised{{terms.user, 0}};
    for (const auto& [other, job] : jobs_) promised[job.user] += other != id ? job.min_bytes : 0;
    uint64_t left = bytes_;
    // Another user's minimums hold only up to an equal share, or anybody could keep everybody out.
    for (const auto& [user, bytes] : promised)
      left = Less(left, user == 0 || user == terms.user ? bytes : std::min(bytes, bytes_ / promised.size()));
    if (terms.min_bytes > left) {
      return Error{Format("the job needs {}, and the other jobs' --min leave {} of the pool's {}; lower a "
                          "--min, or enlarge the pool",
                          FormatSize(terms.min_bytes), FormatSize(left), FormatSize(bytes_)),
                   ENOMEM};
    }
  }
  if (!follows_limit_) terms.min_bytes = std::min(terms.min_bytes, bytes_);
  Job& job = jobs_[id] = {terms};
  job.step = kLargestStep;
  job.progress_at = now;
  OnReport(id, 0, report, now);
  job.granted = job.report.budget_bytes;
  job.held = std::max(job.held, job.granted);
  job.target = std::max(job.granted, job.min_bytes);
  planned_at_ = {};
  return {};
}

void Pool::OnReport(JobId id, uint32_t last_grant, const PoolReport& report, Time now) {
  Job& job = jobs_.at(id);
  job.report = report;
  job.reported_at = now;
  // No claim is so large that sums overflow.
  const uint64_t most = follows_limit_ ? uint64_t{1} << 50U : bytes_;
  for (uint64_t* bytes : {&job.report.budget_bytes, &job.report.local_bytes, &job.report.wanted_bytes,
                          &job.report.evicted_bytes, &job.report.room_bytes})
    *bytes = std::min(*bytes, most);
  if (follows_limit_) {
    bytes_ = job.report.room_bytes;
    for (const auto& [other, each] : jobs_) bytes_ += other != id ? each.report.local_bytes : 0;
  }
  if (last_grant != job.grants) return;
  const uint64_t held = std::max(job.granted, job.report.local_bytes);
  if (held == job.granted || held + kMiB / 4 <= job.held) job.progress_at = now;
  job.held = held;
}

void Pool::WatchUsers(Time now) {
  const std::map<uid_t, Excess> before = std::exchange(excess_, {});
  for (const auto& [user, sums] : SumByUser(jobs_, &Job::held)) {
    const auto [held, granted] = sums;
    if (user == 0 || held <= std::max(granted, FairShare())) continue;
    const auto known = before.find(user);
    const bool goes_on =
        known != before.end() && held + std::min(32 * kMiB, FairShare() / 8) > known->second.held;
    excess_[user] = goes_on ? known->second : Excess{now, held};
  }
}

// A user who never gives memory up could as well have taken it outside the pool, so the others do not pay for
// that.
uint64_t Pool::Counted(const std::function<uint64_t(const Job&)>& bytes, Time now) const {
  uint64_t counted = 0;
  for (const auto& [user, sums] : SumByUser(jobs_, bytes)) {
    const auto excess = excess_.find(user);
    const bool written_off =
        by_user_.size() > 1 && excess != excess_.end() && now - excess->second.since > kWrittenOffAfter;
    counted += written_off ? std::min(sums.bytes, std::max(sums.granted, FairShare())) : sums.bytes;
  }
  return counted;
}

std::vector<Pool::Grant> Pool::Run(Time now) {
  if (now - planned_at_ >= kRound) Plan(now);
  std::vector<Grant> grants;
  uint64_t free = Less(bytes_, Counted(&Job::held, now));
  uint64_t coming = 0;
  std::vector<std::pair<JobId, Job*>> order;
  for (auto& [id, job] : jobs_) {
    coming += Stuck(job, now) ? 0 : Less(job.held, job.target);
    if (job.reachable && (job.target != job.granted || job.grants == 0)) order.emplace_back(id, &job);
  }
  // New jobs come first, and nobody else gets what they wait for, unless they would wait in vain.
  std::ranges::sort(order, std::greater(), [](const auto& each) {
    return std::tuple(each.second->granted == 0, each.second->gain, UINT64_MAX - each.first);
  });
  for (const auto& [id, job] : order) {
    if (job->granted == 0 && job->min_bytes > free + coming) continue;
    const uint64_t bytes = RoundDownToPage(std::min(job->target, std::max(job->granted, job->held + free)));
    free = Less(free, Less(bytes, job->held));
    if ((job->granted == 0 && bytes < job->min_bytes) || (bytes == job->granted && job->grants > 0)) continue;
    if (job->held <= job->granted) job->progress_at = now;
    job->granted = bytes;
    job->held = std::max(job->held, bytes);
    grants.push_back({id, ++job->grants, bytes});
  }
  return grants;
}

bool Pool::Moving(Time now) const {
  const auto any = [&](auto is) { return std::ranges::any_of(jobs_ | std::views::values, is); };
  return any([](const Job& job) { return job.reachable && job.target > job.granted; }) &&
         any([&](const Job& job) { return job.held > job.granted && !Stuck(job, now); });
}

void Pool::SetTarget(Job& job, uint64_t bytes) {
  bytes = RoundDownToPage(bytes);
  by_user_[job.user] += bytes - std::exchange(job.target, bytes);
}

void Pool::PrepareRound(Time now) {
  planned_at_ = now;
  by_gain_.clear();
  by_user_.clear();
  for (auto& [id, job] : jobs_) {
    const double gain =
        Short(job, now) ? static_cast<double>(job.report.gain) * static_cast<double>(job.weight) : 0;
    job.gain = std::max((job.gain + gain) / 2, job.gain * kGainKeptEachRound);
    job.step = Short(job, now) ? std::max(job.step / 2, kSmallestStep) : job.step;
    job.may_give =
        std::max(static_cast<uint64_t>(static_cast<double>(job.target) * job.step), 16 * kPageSize);
    if (job.reachable) job.target = RoundDownToPage(std::min(job.target, Wanted(job)));
    by_user_[job.user] += job.target;
    by_gain_.push_back(&job);
  }
  // Of jobs that gain nothing, the largest gives first.
  std::ranges::sort(by_gain_, {},
                    [](const Job* job) { return std::pair(job->gain, Less(UINT64_MAX, job->target)); });
}

void Pool::Plan(Time now) {
  PrepareRound(now);
  WatchUsers(now);
  const uint64_t planned = Counted(
      [&](const Job& job) { return Stuck(job, now) ? std::max(job.target, job.held) : job.target; }, now);
  uint64_t promised = 0;
  for (const Job* job : by_gain_) promised += job->min_bytes;
  // A little stays free, so that a new job can start even if every other is stopped.
  const uint64_t reserve =
      follows_limit_
          ? 0
          : std::min(std::clamp(bytes_ / 32, kSmallestBudget, 16 * kSmallestBudget), Less(bytes_, promised));
  Take(Less(planned, bytes_ - reserve), nullptr, now);
  uint64_t free = Less(bytes_ - reserve, planned);
  for (Job* job : by_gain_ | std::views::reverse) {
    if (!Short(*job, now) || Stuck(*job, now) || job->granted == 0) continue;
    // It asks for as much as it would otherwise evict in half a second.
    const uint64_t asked =
        std::min(Less(Wanted(*job), job->target),
                 Less(job->granted + std::max(job->report.evicted_bytes / 2, kMiB), job->target));
    const uint64_t from_free = std::min(asked, free);
    free -= from_free;
    const uint64_t got = from_free + Take(asked - from_free, job, now);
    SetTarget(*job, job->target + got);
    if (got > 0) job->step = kSmallestStep;
  }
  Spread(free, now);
}

uint64_t Pool::Take(uint64_t bytes, const Job* taker, Time now) {
  uint64_t taken = 0;
  for (const bool unused_only : {true, false}) {
    for (Job* giver : by_gain_) {
      if (taken >= bytes) return taken;
      const uint64_t part = giver == taker
                                ? 0
                                : std::min(RoundUpToPage(bytes - taken),
                                           RoundDownToPage(MayTake(*giver, taker, unused_only, now)));
      if (part == 0) continue;
      SetTarget(*giver, giver->target - part);
      taken += part;
      if (unused_only) continue;
      giver->may_give = Less(giver->may_give, part);
      if (giver->may_give < kPageSize && !Short(*giver, now))
        giver->step = std::min(giver->step * 2, kLargestStep);
    }
  }
  return taken;
}

uint64_t Pool::MayTake(const Job& giver, const Job* taker, bool unused_only, Time now) const {
  if (!giver.reachable || giver.granted == 0) return 0;
  const uint64_t above_min = Less(giver.target, giver.min_bytes);
  const uint64_t over_share = Less(by_user_.at(giver.user), FairShare());
  // A user can say anything of stalls, weights and minimums. So none of that counts against another user's
  // equal share.
  const bool is_owed = taker != nullptr ? taker->user != giver.user && by_user_.at(taker->user) < FairShare()
                                        : by_user_.size() > 1;
  const uint64_t owed =
      !is_owed ? 0 : std::min(over_share, giver.user == 0 ? above_min : Less(giver.target, kSmallestBudget));
  // What a job in need has been promised and has not got yet is not free for another job to take.
  if (unused_only && Short(giver, now))
    return taker != nullptr ? 0 : std::min(above_min, Less(giver.target, giver.granted));
  if (unused_only) return std::min(above_min, Less(giver.target, Used(giver)));
  if (taker == nullptr) {
    const auto is_over = [&](const auto& user) { return user.first != 0 && user.second > FairShare(); };
    const bool others_pay = by_user_.size() > 1 && over_share == 0 && std::ranges::any_of(by_user_, is_over);
    return others_pay ? 0 : std::max(owed, Stuck(giver, now) ? 0 : above_min);
  }
  if (owed > 0) return std::min({owed, Less(FairShare(), by_user_.at(taker->user)), giver.target / 8});
  if (Stuck(giver, now) || taker->gain <= kAdvantage * giver.gain) return 0;
  const bool is_protected = taker->user != giver.user && taker->user != 0 && giver.gain >= 1;
  return std::min({above_min, giver.may_give, is_protected ? over_share : above_min});
}

// Memory that nobody needs yet is handed out too, so that a job which grows does not wait for a round.
void Pool::Spread(uint64_t bytes, Time now) {
  const auto takes = [&](const Job* job) { return !Stuck(*job, now) && job->target < Wanted(*job); };
  double weights = 0;
  for (const Job* job : by_gain_) weights += takes(job) ? static_cast<double>(job->weight) : 0;
  for (Job* job : by_gain_) {
    if (!takes(job)) continue;
    const auto part =
        static_cast<uint64_t>(static_cast<double>(bytes) * static_cast<double>(job->weight) / weights);
    if (part >= kMiB) SetTarget(*job, std::min(job->target + part, Wanted(*job)));
  }
}

}  // namespace farheap
