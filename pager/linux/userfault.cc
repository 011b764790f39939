#include "pager/linux/userfault.h"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {
namespace {

// Never written, so all of it is the kernel's one page of zeros.
alignas(kPageSize) std::byte zeros[kZeroPages * kPageSize];

uffdio_range Bytes(PageRange pages) { return {pages.begin << kPageShift, pages.size() << kPageShift}; }

template <typename Argument>
int Control(int fd, unsigned long request, Argument argument) {
  return static_cast<int>(-RawSyscall(SYS_ioctl, fd, request, &argument));
}

// UFFDIO_CONTINUE is for shared memory, so it changes nothing here. Before it fails with EINVAL for that
// reason, it looks for unread events, for the space and for the mapping.
int Probe(int fd, PageNumber number) {
  return Control(fd, UFFDIO_CONTINUE, uffdio_continue{.range = Bytes({number, number + 1})});
}

}  // namespace

const std::byte* Zeros() { return zeros; }

Userfault::Userfault(Fd fd) : fd_(std::move(fd)) { fcntl(fd_.get(), F_SETFL, O_NONBLOCK); }

int Userfault::Enable(uint64_t features) const {
  return Control(fd(), UFFDIO_API, uffdio_api{.api = UFFD_API, .features = features});
}

int Userfault::Register(PageRange pages) const {
  constexpr uint64_t kMode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP;
  return Control(fd(), UFFDIO_REGISTER, uffdio_register{.range = Bytes(pages), .mode = kMode});
}

void Userfault::Fill(Copy& copy) const {
  const uint64_t mode =
      (copy.writable ? 0 : UFFDIO_COPY_MODE_WP) | (copy.wake ? 0 : UFFDIO_COPY_MODE_DONTWAKE);
  size_t step = copy.pages.size();
  copy.done = 0;
  while (true) {
    uffdio_copy request{.dst = (copy.pages.begin + copy.done) << kPageShift,
                        .src = reinterpret_cast<uintptr_t>(copy.bytes + copy.done * kPageSize),
                        .len = step * kPageSize,
                        .mode = mode};
    copy.error = static_cast<int>(-RawSyscall(SYS_ioctl, fd(), UFFDIO_COPY, &request));
    if (request.copy > 0) {
      copy.done += static_cast<size_t>(request.copy) / kPageSize;
      step = std::min(step, copy.pages.size() - copy.done);
      if (step == 0) return;
    } else if (copy.error == ENOENT && step > 1 && !copy.one_mapping) {
      step /= 2;  // The run may cross into another mapping.
    } else {
      return;
    }
  }
}

int Userfault::Protect(PageRange pages) const {
  return Control(fd(), UFFDIO_WRITEPROTECT, uffdio_writeprotect{Bytes(pages), UFFDIO_WRITEPROTECT_MODE_WP});
}

int Userfault::Unprotect(PageRange pages, bool wake) const {
  return Control(fd(), UFFDIO_WRITEPROTECT,
                 uffdio_writeprotect{Bytes(pages), wake ? 0 : UFFDIO_WRITEPROTECT_MODE_DONTWAKE});
}

void Userfault::Wake(PageRange pages) const { Control(fd(), UFFDIO_WAKE, Bytes(pages)); }

int Userfault::Poison(PageNumber number) const {
  return Control(fd(), kUffdPoisonIoctl, UffdPoison{Bytes({number, number + 1}), kUffdPoisonDontWake});
}

int Userfault::FindMapping(PageNumber number) const {
  int error = Probe(fd(), number);
  // The mapping may have been moved just now, and then a second call sees the event.
  if (error == ENOENT) error = Probe(fd(), number);
  return error == EINVAL ? 0 : error;
}

bool Userfault::Readable() const {
  pollfd one{.fd = fd(), .events = POLLIN};
  return RawSyscall(SYS_poll, &one, 1, 0) > 0;
}

int Userfault::Read(std::span<uffd_msg> messages) const {
  const long size = RawSyscall(SYS_read, fd(), messages.data(), messages.size_bytes());
  if (size == -EAGAIN) return 0;
  return static_cast<int>(size < 0 ? size : size / static_cast<long>(sizeof(uffd_msg)));
}

bool Userfault::Alive(int fd) { return Probe(fd, kMiB / kPageSize) != ESRCH; }

}  // namespace farheap
