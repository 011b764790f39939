#include "host/service/attach_rule.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "common/text/text.h"
#include "pager/daemon/settings.h"
#include "pager/trace/finder.h"

namespace farheap {

Result<AttachRule> AttachRule::Parse(std::string_view text, bool names_units) {
  AttachRule rule{.names_units = names_units};
  std::istringstream stream{std::string(text)};
  stream >> std::quoted(rule.pattern);
  if (rule.pattern.empty() || rule.pattern.starts_with('-'))
    return Error{"a name has to come first, and then the flags of 'farheap attach'", EINVAL};
  std::vector<std::string> words;
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);

  JobSettings settings;
  Flags flags("farheap attach", "", "");
  AddJobFlags(flags, settings);
  flags.UseVariables();
  flags.Value("program", "NAME", "", StoreInto(rule.program));
  if (const Status parsed = flags.Parse(words); !parsed) return parsed.error();
  const Result<std::vector<std::string>> checked = CheckJobFlags(flags, settings);
  if (!checked) return checked.error();
  if (settings.store.uses_private_server())
    return FormatError(EINVAL, "{} has no server, so paging it would save nothing; add --server or --etcd",
                       Quoted(rule.pattern));
  std::ranges::copy_if(*checked, std::back_inserter(rule.flags),
                       [](const std::string& word) { return !word.starts_with("--program="); });
  return rule;
}

bool AttachRule::AppliesTo(const CgroupTree& group) const {
  // The kernel keeps only so much of a process's name.
  constexpr size_t kLongestName = 15;
  return std::ranges::any_of(group.Processes(), [&](pid_t pid) {
    return (program.empty() || ProcDirectory::Of(pid).Name() == program.substr(0, kLongestName)) &&
           Finder::IsLarge(pid);
  });
}

}  // namespace farheap
