#pragma once

#include <span>
#include <string>
#include <vector>

namespace farheap::doctor {

enum class Severity {
  kOk,
  kNote,     // Nothing is wrong, but something is not on offer.
  kWarning,  // Some uses fail or are slow.
  kBlocker,  // Jobs cannot run, or cannot use a server that was named.
};

struct Finding {
  Severity severity = Severity::kOk;
  std::string check;    // A stable name for scripts, such as "memlock".
  std::string message;  // What was found.
  std::string fix;      // The command or file that puts it right. Empty for kOk.
};

using Findings = std::vector<Finding>;

bool AnyBlocker(std::span<const Finding> findings);

std::string FindingsText(std::span<const Finding> findings, bool colour);
// The last line of the text.
std::string Verdict(std::span<const Finding> findings);
std::string FindingsJson(std::span<const Finding> findings);

}  // namespace farheap::doctor
