// Sees hits through the kernel's idle page tracking, whose bitmap has a bit for each frame of RAM.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/os/proc_files.h"
#include "pager/hits/hit_reader.h"

namespace farheap {
namespace {

constexpr size_t kHugePagePages = kPageTableSpan / kPageSize;
constexpr uint64_t kFramesInAWord = 64;
// Reading a few words too many costs less than another call.
constexpr uint64_t kLongestGapInWords = 2;

// The frame that an entry of pagemap names, or zero. Pages that other processes may use too are left out,
// since that use is none of the asker's business.
uint64_t AnonymousFrame(uint64_t entry) {
  const bool present = (entry >> 63U & 1U) != 0;
  const bool of_file = (entry >> 61U & 1U) != 0;
  const bool exclusive = (entry >> 56U & 1U) != 0;
  return present && exclusive && !of_file ? entry & ((uint64_t{1} << 55U) - 1) : 0;
}

// The kernel tracks a huge page by its first frame, and never calls the others idle.
void SpreadOverHugePages(PageNumber first, std::span<const uint64_t> frames, std::span<PageUse> uses) {
  for (size_t at = -Index(first) % kHugePagePages; at + kHugePagePages <= uses.size(); at += kHugePagePages) {
    bool huge = frames[at] % kHugePagePages == 0 && uses[at] == PageUse::kUnused;
    for (size_t i = 1; huge && i < kHugePagePages; ++i)
      huge = frames[at + i] == frames[at] + i && uses[at + i] == PageUse::kUsed;
    if (huge) std::ranges::fill(uses.subspan(at, kHugePagePages), PageUse::kUnused);
  }
}

class PageIdle final : public HitReader {
 public:
  explicit PageIdle(Fd bitmap) : bitmap_(std::move(bitmap)) {}

  HitSource source() const override { return HitSource::kPageIdle; }

  Result<Duration> Read(const Question& question, std::span<PageUse> uses) override {
    SplitHugePages(question, PageCount(uses.size()));
    std::vector<uint64_t> frames(uses.size());
    const Fd page_map = ProcDirectory::OfLiveThread(question.pid).Open("pagemap", O_RDONLY);
    if (!Transfer(pread, page_map, Index(question.first), frames)) return Duration();
    std::ranges::transform(frames, frames.begin(), AnonymousFrame);
    std::vector<Page> pages;
    for (size_t i = 0; i < frames.size(); ++i) {
      if (frames[i] != 0) pages.push_back({frames[i], &uses[i]});
    }
    std::ranges::sort(pages, {}, &Page::frame);
    for (auto begin = pages.begin(), end = begin; begin != pages.end(); begin = end) {
      for (++end; end != pages.end() && end->word() - end[-1].word() <= kLongestGapInWords;) ++end;
      ReadAndMarkIdle({begin, end});
    }
    SpreadOverHugePages(question.first, frames, uses);
    return Duration();
  }

 private:
  struct Page {
    uint64_t word() const { return frame / kFramesInAWord; }
    uint64_t bit() const { return uint64_t{1} << frame % kFramesInAWord; }

    uint64_t frame;
    PageUse* use;
  };

  // The bitmap takes at most a page in one call.
  static bool Transfer(auto call, const Fd& file, uint64_t first_word, std::span<uint64_t> words) {
    while (!words.empty()) {
      const ssize_t bytes = call(file.get(), words.data(), words.size_bytes(),
                                 static_cast<off_t>(first_word * sizeof(uint64_t)));
      if (bytes <= 0) return false;
      first_word += static_cast<size_t>(bytes) / sizeof(uint64_t);
      words = words.subspan(static_cast<size_t>(bytes) / sizeof(uint64_t));
    }
    return true;
  }

  // `pages` are in the order of their frames.
  void ReadAndMarkIdle(std::span<const Page> pages) const {
    const uint64_t first = pages.front().word();
    std::vector<uint64_t> idle(pages.back().word() - first + 1);
    if (!Transfer(pread, bitmap_, first, idle)) return;
    // A frame that is idle still needs no new mark.
    std::vector<uint64_t> to_mark(idle.size());
    for (const Page& page : pages) {
      const bool used = (idle[page.word() - first] & page.bit()) == 0;
      *page.use = used ? PageUse::kUsed : PageUse::kUnused;
      if (used) to_mark[page.word() - first] |= page.bit();
    }
    Transfer(pwrite, bitmap_, first, to_mark);
  }

  const Fd bitmap_;
};

// Without CAP_SYS_ADMIN, pagemap gives zero for every frame.
bool SeesFrames() {
  uint64_t entry = 0;
  const auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(&entry) / kPageSize * sizeof entry);
  return pread(ProcDirectory::Self().Open("pagemap", O_RDONLY).get(), &entry, sizeof entry, offset) > 0 &&
         AnonymousFrame(entry) != 0;
}

}  // namespace

Result<std::unique_ptr<HitReader>> OpenPageIdle() {
  Fd bitmap(open("/sys/kernel/mm/page_idle/bitmap", O_RDWR | O_CLOEXEC));
  if (!bitmap) return SystemError("cannot open the kernel's bitmap of idle pages");
  if (!SeesFrames()) return SystemError("cannot read the frame numbers of pages", EPERM);
  return std::unique_ptr<HitReader>(new PageIdle(std::move(bitmap)));
}

}  // namespace farheap
