#include "pager/linux/userfault/process_view.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/os/proc_files.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

PageEntry EntryOf(uint64_t word) {
  const auto bit = [&](unsigned number) { return (word >> number & 1U) != 0; };
  const bool present = bit(63);
  const bool swapped = bit(62);
  if (present || !swapped) return present ? PageEntry::kPage : PageEntry::kNone;
  // Before Linux 6.15 a guard passes for a swapped page.
  return bit(58) ? PageEntry::kGuard : bit(57) ? PageEntry::kMarker : PageEntry::kPage;
}

}  // namespace

ProcessView::ProcessView(pid_t pid)
    : pid_(pid), page_map_(ProcDirectory::OfLiveThread(pid).Open("pagemap", O_RDONLY)) {}

bool ProcessView::Holds(uint64_t address, uint64_t word) const {
  uint64_t found = 0;
  return ReadProcessFile(pid_, "mem", address, std::as_writable_bytes(std::span(&found, 1))) && found == word;
}

bool ProcessView::ReadEntries(PageNumber first, std::span<PageEntry> entries) {
  words_.resize(entries.size());
  const size_t bytes = words_.size() * sizeof(uint64_t);
  if (!page_map_ || pread(page_map_.get(), words_.data(), bytes,
                          static_cast<off_t>(Index(first) * sizeof(uint64_t))) != static_cast<ssize_t>(bytes))
    return false;
  std::ranges::transform(words_, entries.begin(), EntryOf);
  return true;
}

std::optional<PageRange> ProcessView::MappingFrom(PageNumber number) const {
  const std::optional<ByteRange> mapping = FindMappingFrom(pid_, AddressOf(number));
  return mapping ? std::optional(PagesOf(*mapping)) : std::nullopt;
}

std::optional<bool> ProcessView::WipedOnFork(PageNumber number) const {
  const std::optional<std::string> flags = MappingFlags(pid_, AddressOf(number));
  return flags ? std::optional(flags->find(" wf") != std::string::npos) : std::nullopt;
}

}  // namespace farheap
