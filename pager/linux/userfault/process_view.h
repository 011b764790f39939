#pragma once

#include "common/os/fd.h"
#include "pager/core/ports.h"

namespace farheap {

// What /proc shows of one address space. A userfaultfd does not name its process, and a pid means another
// address space after exec. So the files are opened first, and used only once they are known to be of this
// one.
class ProcessView {
 public:
  ProcessView() = default;
  explicit ProcessView(pid_t pid);

  // Zero for an empty view.
  pid_t pid() const { return pid_; }
  // Whether the process has this word at this address.
  bool Holds(uint64_t address, uint64_t word) const;
  // As MemoryPort has them.
  bool ReadEntries(PageNumber first, std::span<PageEntry> entries);
  bool ReadSharing(PageNumber first, std::span<bool> shared);
  std::optional<PageRange> MappingFrom(PageNumber number) const;
  std::optional<ForkAdvice> ReadForkAdvice(PageNumber number) const;
  bool MayHaveOwnUserfault();

 private:
  bool ReadWords(PageNumber first, size_t count);

  pid_t pid_ = 0;
  Fd page_map_;
  std::vector<uint64_t> words_;
  Time next_descriptors_at_;
  bool may_have_own_userfault_ = true;
};

}  // namespace farheap
