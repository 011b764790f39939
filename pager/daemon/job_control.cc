#include "pager/daemon/job_control.h"

#include "common/base/format.h"
#include "common/text/json.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {

std::string JobControl::Answer(std::string_view request) {
  constexpr std::string_view kResize = "resize ";
  Status status;
  if (detaching_) {
    status = Error{"it is being detached"};
  } else if (request == "detach") {
    status = engine_.AllHome() ? Status() : Error{"its pages are leaving again; try again"};
    if (status) DetachWhenHome();
  } else if (request.starts_with(kResize)) {
    status = Resize(request.substr(kResize.size()));
  } else if (request == "fetch") {
    status = Fetch();
  } else if (request == "resume") {
    engine_.KeepAllLocal(false);
  } else {
    status = Error{Format("unknown request {}", Quoted(request))};
  }
  if (!status) return Json::Object().Set("error", status.error().message).text();
  Json reply = Json::Object().Set("budget_bytes", statistics_.budget_bytes);
  if (statistics_.budget_mode == BudgetMode::kStall) reply.Set("ceiling_bytes", budget_.largest_bytes());
  if (statistics_.all_local) {
    const uint64_t away =
        std::max(local_when_home_, statistics_.local_bytes + kPageSize) - statistics_.local_bytes;
    reply.Set("remote_bytes", engine_.AllHome() ? 0 : away);
  }
  return reply.text();
}

Status JobControl::Resize(std::string_view size) {
  const Result<BudgetSetting> budget = ParseBudget(size);
  if (!budget) return budget.error();
  if (Status resized = budget_.Resize(*budget); !resized) return resized;
  engine_.KeepAllLocal(false);
  return {};
}

Status JobControl::Fetch() {
  if (statistics_.all_local) return {};
  const uint64_t away = engine_.CountAway().bytes();
  if (const uint64_t room = limit_.FreeBytes(); away > room) {
    return Error{
        Format("its far pages take {}, and only {} more fit under its memory limit; raise the limit, or free "
               "memory on this host",
               FormatSize(away), FormatSize(room))};
  }
  local_when_home_ = statistics_.local_bytes + away;
  engine_.KeepAllLocal(true);
  return {};
}

}  // namespace farheap
