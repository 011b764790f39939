#include "pager/daemon/job_control.h"

#include "common/base/format.h"
#include "common/text/json.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {

std::string JobControl::Answer(std::string_view request, Time now) {
  constexpr std::string_view kResize = "resize ";
  Status status;
  if (detaching_) {
    status = Error{"it is being detached"};
  } else if (request == "detach") {
    status = engine_.AllHome() ? Status() : Error{"its pages are leaving again; try again"};
    if (status) DetachWhenHome();
  } else if (request.starts_with(kResize)) {
    status = Resize(request.substr(kResize.size()), now);
  } else if (request == "resized") {
    status = budget_.last_resize();
  } else if (request == "fetch") {
    status = Fetch();
  } else if (request == "resume") {
    engine_.KeepAllLocal(false);
  } else {
    status = Error{Format("unknown request {}", Quoted(request))};
  }
  if (!status) return Json::Object().Set("error", status.error().message).text();
  Json reply = Json::Object().Set("budget_bytes", statistics_.budget_bytes);
  if (budget_.resizing()) reply.Set("resizing", true);
  if (statistics_.budget_mode == BudgetMode::kPool) reply.Set("pool", statistics_.pool.view());
  if (statistics_.budget_mode == BudgetMode::kStall) reply.Set("ceiling_bytes", budget_.largest_bytes());
  if (statistics_.all_local) {
    const uint64_t away =
        std::max(local_when_home_, statistics_.local_bytes + kPageSize) - statistics_.local_bytes;
    reply.Set("remote_bytes", engine_.AllHome() ? 0 : away);
  }
  return reply.text();
}

Status JobControl::Resize(std::string_view words, Time now) {
  std::vector<std::string> flags = UnpackFlags(words);
  if (!words.starts_with(',')) flags.push_back(Format("--local={}", words.substr(0, words.find(','))));
  const Result<BudgetTerms> terms = ChangeTerms(budget_.terms(), flags);
  if (!terms) return terms.error();
  if (Status resized = budget_.Resize(*terms, now); !resized) return resized;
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
