#pragma once

#include "common/os/memory_limit.h"
#include "pager/core/stall_limit.h"
#include "pager/daemon/budget/pool_link.h"
#include "pager/daemon/observe/activity_meter.h"
#include "pager/daemon/settings.h"
#include "pager/policy/budget_history.h"

namespace farheap {

// Works out a job's budget. --local or a pool gives the ceiling, and --max-stall may choose less.
class BudgetSource {
 public:
  BudgetSource(const JobSettings& settings, const MemoryLimit& limit)
      : host_(settings.host), terms_(settings), limit_(limit) {}

  // Returns the first budget. `token` is the poller's for the host service.
  Result<uint64_t> Open(Poller& poller, uint64_t token);
  void Start(Engine& engine, Statistics& statistics, Time now);
  // The most that the budget can become, as far as that is known.
  uint64_t largest_bytes() const { return pool_ && in_named_pool() ? pool_->pool_bytes() : ceiling_; }

  const BudgetTerms& terms() const { return terms_; }
  // New terms in a pool hold only once the host service has accepted them. Until then, `resizing` is true.
  Status Resize(const BudgetTerms& terms, Time now);
  bool resizing() const { return next_.has_value(); }
  const Status& last_resize() const { return last_resize_; }
  // Call about ten times a second while the job pages, and by Deadline otherwise.
  void Tick(Time now);
  Time Deadline() const;
  void OnHostReadable(Time now);

  const BudgetHistory& history() const { return history_; }

 private:
  // A resize, which may have to wait for the host service.
  struct Change {
    BudgetTerms terms;
    std::unique_ptr<PoolLink> pool;  // Null if the job leaves its pool.
    Time deadline;
    uint64_t ceiling = UINT64_MAX;
  };

  bool in_named_pool() const { return !terms_.pool.empty(); }
  bool automatic() const { return terms_.automatic(); }
  std::unique_ptr<PoolLink> LinkFor(const BudgetTerms& terms) const;
  void Adopt(Change change, Time now);
  // Goes by `terms_` from now on.
  void Restart(Time now);
  void ContinueResize(Time now);
  void ContinueLeaving(Time now);
  bool leaving() const { return next_ && !next_->pool; }
  // The most that --local and the pool allow.
  uint64_t Most() const;
  uint64_t Wanted() const;
  void Apply();
  void Report(Time now);

  const std::string host_;
  BudgetTerms terms_;
  const MemoryLimit& limit_;
  Poller* poller_ = nullptr;
  uint64_t token_ = 0;
  Engine* engine_ = nullptr;
  Statistics* statistics_ = nullptr;
  uint64_t ceiling_ = 0;  // By --local.
  std::optional<StallLimit> stall_limit_;
  ActivityMeter activity_;
  std::unique_ptr<PoolLink> pool_;
  std::optional<Change> next_;
  Status last_resize_;
  BudgetHistory history_;
  PeriodMeter ticked_;
  PeriodMeter reported_;
  PoolReport report_;
};

}  // namespace farheap
