#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/settings.h"
#include "common/os/memory_limit.h"
#include "common/text/flags.h"
#include "host/client/message.h"

namespace farheap {

// How a job's budget is chosen.
struct BudgetTerms {
  BudgetSetting budget;
  std::string pool;
  uint64_t min_bytes = 0;
  uint64_t weight = 1;
  double max_stall = 0;

  bool automatic() const { return pool.empty() && budget.kind == BudgetSetting::Kind::kAuto; }
  bool shares() const { return !pool.empty() || automatic(); }
};

struct JobSettings : BudgetTerms {
  std::string host = kDefaultHostSocket;
  StoreSettings store;
  bool assume_no_pinning = false;
  bool assume_no_refused_facilities = false;
  bool preload_only = false;
  bool misses_only = false;
  bool fetch_before_dump = true;  // The preload reads this from the job's variable.
  std::string stats_file;
  std::string log_file;
  std::string metrics_address;
};

// The flags of `farheap resize`.
void AddBudgetFlags(Flags& flags, BudgetTerms& terms);
// What `terms` become with these of those flags.
Result<BudgetTerms> ChangeTerms(BudgetTerms terms, std::span<const std::string> words);

// The flags of `farheap run`, which are also FARHEAP_* variables.
void AddJobFlags(Flags& flags, JobSettings& settings);

// After parsing: checks that the flags of the budget go together, and returns those that the pager is to get.
Result<std::vector<std::string>> CheckJobFlags(const Flags& flags, JobSettings& settings);

// Flags as they travel in the job's variable: one word of printable ASCII.
std::string PackFlags(std::span<const std::string> words);
std::vector<std::string> UnpackFlags(std::string_view packed);

}  // namespace farheap
