#pragma once

#include <cerrno>
#include <cstddef>
#include <span>

#include "common/base/page.h"
#include "common/base/range_map.h"
#include "common/os/fd.h"
#include "pager/policy/page_key.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {

// A run of page numbers.
using PageRange = Range;

// Fills pages that are missing, from the first on, until one cannot be.
struct Copy {
  PageRange pages;
  const std::byte* bytes = nullptr;
  bool writable = true;
  bool wake = true;
  bool one_mapping = false;  // Fill nothing if the pages are not all in one.

  size_t done = 0;
  int error = 0;  // Why the page after `done` was not filled.

  bool Covers(PageNumber number) const { return number < pages.begin + done; }
};

// The userfaultfd of one address space. Calls return 0 or an errno value. EAGAIN means that an event
// waits to be read, ENOENT that the range is not one registered mapping, and ESRCH that the space has ended.
class Userfault {
 public:
  explicit Userfault(Fd fd);

  int fd() const { return fd_.get(); }
  int Enable(uint64_t features) const;
  int Register(PageRange pages) const;
  void Fill(Copy& copy) const;
  int Protect(PageRange pages) const;
  int Unprotect(PageRange pages, bool wake) const;
  void Wake(PageRange pages) const;
  // Makes a page that is missing raise SIGBUS, or fails with EEXIST. Kernels before 6.6 give EINVAL.
  int Poison(PageNumber number) const;
  // 0 if the page lies in a registered mapping. ENOENT holds for the events that have been read so far.
  int FindMapping(PageNumber number) const;
  // Whether a call that raises events is still under way.
  bool Changing() const { return FindMapping(kMiB / kPageSize) == EAGAIN; }
  bool Readable() const;
  // Returns how many messages were waiting, or -errno.
  int Read(std::span<uffd_msg> messages) const;

  // Whether any process still uses the address space behind `fd`.
  static bool Alive(int fd);

 private:
  Fd fd_;
};

// As many pages of zeros as one Copy may take from them.
inline constexpr size_t kZeroPages = 256;
const std::byte* Zeros();

}  // namespace farheap
