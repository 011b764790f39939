#include "pager/linux/userfault/process_view.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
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

bool ProcessView::ReadWords(PageNumber first, size_t count) {
  words_.resize(count);
  const size_t bytes = count * sizeof(uint64_t);
  return page_map_ &&
         pread(page_map_.get(), words_.data(), bytes, static_cast<off_t>(Index(first) * sizeof(uint64_t))) ==
             static_cast<ssize_t>(bytes);
}

bool ProcessView::ReadEntries(PageNumber first, std::span<PageEntry> entries) {
  if (!ReadWords(first, entries.size())) return false;
  std::ranges::transform(words_, entries.begin(), EntryOf);
  return true;
}

bool ProcessView::ReadSharing(PageNumber first, std::span<bool> shared) {
  constexpr uint64_t kPresent = uint64_t{1} << 63U;
  constexpr uint64_t kExclusive = uint64_t{1} << 56U;
  if (!ReadWords(first, shared.size())) return false;
  std::ranges::transform(words_, shared.begin(),
                         [](uint64_t word) { return (word & (kPresent | kExclusive)) == kPresent; });
  return true;
}

std::optional<PageRange> ProcessView::MappingFrom(PageNumber number) const {
  const std::optional<ByteRange> mapping = FindMappingFrom(pid_, AddressOf(number));
  return mapping ? std::optional(PagesOf(*mapping)) : std::nullopt;
}

std::optional<ForkAdvice> ProcessView::ReadForkAdvice(PageNumber number) const {
  const std::optional<std::string> flags = MappingFlags(pid_, AddressOf(number));
  if (!flags) return std::nullopt;
  return ForkAdvice{flags->find(" dc") != std::string::npos, flags->find(" wf") != std::string::npos};
}

bool ProcessView::MayHaveOwnUserfault() {
  constexpr size_t kMostDescriptorsToReadEachTime = 100;
  // The job's faults wait meanwhile, so a process with many descriptors gets a tenth of the time at most.
  if (Clock::now() < next_descriptors_at_) return may_have_own_userfault_;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  const Result<std::vector<OpenDescriptor>> descriptors = ProcDirectory::OfLiveThread(pid_).Descriptors();
  may_have_own_userfault_ = !descriptors || std::ranges::any_of(*descriptors, [](const OpenDescriptor& one) {
    return one.target == "anon_inode:[userfaultfd]";
  });
  if (descriptors && descriptors->size() > kMostDescriptorsToReadEachTime)
    next_descriptors_at_ = Clock::now() + (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * 10;
  return may_have_own_userfault_;
}

}  // namespace farheap
