#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/os/cgroup_tree.h"

namespace farheap {

// One of the settings `unit` and `cgroup`: what to page, and how.
struct AttachRule {
  // `text` is a name or a pattern, and then flags. Double quotes keep a word with spaces together.
  static Result<AttachRule> Parse(std::string_view text, bool names_units);

  std::vector<CgroupTree> Groups() const {
    return names_units ? CgroupTree::OfUnits(pattern) : CgroupTree::FindAll(pattern);
  }
  // Whether the group has a process that is worth a pager.
  bool AppliesTo(const CgroupTree& group) const;

  std::string pattern;
  bool names_units = false;
  std::string program;             // Empty for any.
  std::vector<std::string> flags;  // For `farheap attach`.
};

}  // namespace farheap
