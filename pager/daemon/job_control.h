#pragma once

#include <string>

#include "common/os/memory_limit.h"
#include "pager/core/engine.h"
#include "pager/daemon/budget/budget_source.h"

namespace farheap {

// Answers the requests on a job's control socket that change the job. common/net/control.h lists them.
class JobControl {
 public:
  JobControl(Engine& engine, Statistics& statistics, const MemoryLimit& limit, BudgetSource& budget)
      : engine_(engine), statistics_(statistics), limit_(limit), budget_(budget) {}

  std::string Answer(std::string_view request, Time now);
  // Starts to bring every page home, unless they would not fit.
  Status Fetch();
  // Brings every page home, after which the event loop ends the job and leaves its processes running.
  void DetachWhenHome() {
    detaching_ = true;
    engine_.KeepAllLocal(true);
  }
  bool detaching() const { return detaching_; }

 private:
  Status Resize(std::string_view words, Time now);

  Engine& engine_;
  Statistics& statistics_;
  const MemoryLimit& limit_;
  BudgetSource& budget_;
  uint64_t local_when_home_ = 0;
  bool detaching_ = false;
};

}  // namespace farheap
