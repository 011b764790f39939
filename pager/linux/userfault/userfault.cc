#include "pager/linux/userfault/userfault.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>

#include "common/arch/raw_syscall.h"
#include "common/base/format.h"
#include "common/os/proc_files.h"
#include "common/os/proc_maps.h"
#include "pager/linux/event_source.h"

namespace farheap {
namespace {

// Never written, so all of it is the kernel's one page of zeros.
alignas(kPageSize) std::byte zeros[Copy::kMostZeros.bytes()];

uffdio_range Bytes(PageRange pages) { return {AddressOf(pages.begin), pages.size().bytes()}; }

template <typename Argument>
int Control(int fd, unsigned long request, Argument&& argument) {
  return static_cast<int>(-RawSyscall(SYS_ioctl, fd, request, &argument));
}

// UFFDIO_CONTINUE is for shared memory, so it changes nothing in an anonymous mapping. Before it fails with
// EINVAL for that reason, it looks for unread events, for the space and for the mapping. In shared memory it
// does no more than a read would.
int Probe(int fd, PageRange pages) {
  return Control(fd, UFFDIO_CONTINUE, uffdio_continue{.range = Bytes(pages)});
}

struct FillMode {
  bool wake = true;
  bool spare_guards = false;
};

// Returns 0 or an errno value, and sets `bytes` to how many were filled.
int FillOnce(int fd, const Copy& copy, PageRange pages, FillMode mode, int64_t& bytes) {
  const bool wake = mode.wake;
  if (copy.bytes == nullptr && mode.spare_guards) {
    uffdio_zeropage request{Bytes(pages), wake ? 0 : UFFDIO_ZEROPAGE_MODE_DONTWAKE};
    const int error = Control(fd, UFFDIO_ZEROPAGE, request);
    bytes = request.zeropage;
    return error;
  }
  uffdio_copy request{
      .dst = AddressOf(pages.begin),
      .src = reinterpret_cast<uintptr_t>(copy.bytes != nullptr ? copy.bytes + copy.done.bytes() : zeros),
      .len = pages.size().bytes(),
      .mode = (copy.writable ? 0 : UFFDIO_COPY_MODE_WP) | (wake ? 0 : UFFDIO_COPY_MODE_DONTWAKE)};
  const int error = Control(fd, UFFDIO_COPY, request);
  bytes = request.copy;
  return error;
}

void FillPages(int fd, Copy& copy, FillMode mode) {
  copy.done = 0;
  for (PageCount step = copy.pages.size(); step > 0;) {
    int64_t bytes = 0;
    copy.error = FillOnce(fd, copy, {copy.filled().end, copy.filled().end + step}, mode, bytes);
    if (bytes > 0) {
      copy.done += PageCount(static_cast<size_t>(bytes) / kPageSize);
      step = std::min(step, copy.pages.size() - copy.done);
    } else {
      // Fetched pages may lie in several mappings.
      step = copy.error == ENOENT && copy.bytes != nullptr ? step / 2 : 0;
    }
  }
}

}  // namespace

Userfault::Userfault(Fd fd, const Context& context, PageNumber token_page)
    : fd_(std::move(fd)), context_(context), token_page_(token_page) {
  fcntl(fd_.get(), F_SETFL, O_NONBLOCK);
  while (getrandom(&token_, sizeof token_, 0) != sizeof token_ || token_ == 0) {
  }
}

Userfault::~Userfault() {
  Unwatch();
  if (holder_) holder_->Release(fd());
}

int Userfault::Enable(uint64_t features) {
  const int error = Control(fd(), UFFDIO_API, uffdio_api{.api = UFFD_API, .features = features});
  follows_forks_ = (features & UFFD_FEATURE_EVENT_FORK) != 0;
  if (error != EINVAL) return error;
  // The kernel's own record, since the service's answer may have come too late or not at all.
  const std::string api(ProcDirectory::Self().DescriptorInfo(fd()).Text("API"));
  const uint64_t enabled = api.starts_with("aa:") ? std::strtoull(&api[3], nullptr, 16) : 0;
  follows_forks_ = (enabled & UFFD_FEATURE_EVENT_FORK) != 0;
  return (enabled & features) == features ? 0 : error;
}

bool Userfault::Readable(int fd) {
  pollfd one{.fd = fd, .events = POLLIN};
  return RawSyscall(SYS_poll, &one, 1, 0) > 0;
}

void Userfault::NoteAgent(ProcessView process) {
  process_ = std::move(process);
  kill_.reset();
}

bool Userfault::InUse(int fd) { return Probe(fd, OnePage(PageAt(kMiB))) != ESRCH; }

bool Userfault::Changing(int fd) { return Probe(fd, OnePage(PageAt(kMiB))) == EAGAIN; }

// The token goes in at once, because nothing can be put in while the child is making a mapping call.
std::unique_ptr<Userfault> Userfault::OpenChild(Fd fd) {
  auto child = std::make_unique<Userfault>(std::move(fd), context_, token_page_);
  child->holder_ = holder_;
  if (holds_children_) child->Hold();
  child->parent_pid_ = FindPid();
  const std::array<uint64_t, kPageSize / sizeof(uint64_t)> contents{child->token_};
  Copy copy{.pages = OnePage(token_page_), .bytes = reinterpret_cast<const std::byte*>(contents.data())};
  FillPages(child->fd(), copy, {});
  return child;
}

bool Userfault::Recognize(pid_t pid) {
  ProcessView process(pid);
  if (!process.Holds(AddressOf(token_page_), token_)) return false;
  process_ = std::move(process);
  return true;
}

pid_t Userfault::FindPid() {
  // An older child has usually got its agent, which says who it is.
  constexpr size_t kNewestChildren = 8;
  if (process_.pid() != 0 || parent_pid_ == 0) return process_.pid();
  for (const pid_t thread : ListThreads(parent_pid_)) {
    const std::vector<pid_t> children = ProcDirectory::Of(parent_pid_, thread).Children();
    for (size_t i = 1; i <= std::min(children.size(), kNewestChildren); ++i) {
      if (Recognize(children[children.size() - i])) return process_.pid();
    }
  }
  return 0;
}

Status Userfault::Watch(SpaceId id) {
  const auto index = static_cast<size_t>(id);
  context_.watched.resize(std::max(context_.watched.size(), index + 1));
  context_.watched[index] = this;
  return context_.poller.Add(fd(), EventSource{EventSource::kUserfault, static_cast<uint32_t>(id)}.token());
}

Result<size_t> Userfault::Read(std::span<MemoryEvent> events) {
  using enum MemoryEvent::Kind;
  if (!let_go_during_call_.empty() && !Changing(fd())) let_go_during_call_.clear();
  std::array<uffd_msg, 32> messages;
  const long size = RawSyscall(SYS_read, fd(), messages.data(),
                               std::min(messages.size(), events.size()) * sizeof(uffd_msg));
  if (size == -EAGAIN) return 0;
  if (size < 0) return SystemError("the pager cannot follow a fork", static_cast<int>(-size));
  const size_t count = static_cast<size_t>(size) / sizeof(uffd_msg);
  const auto is_event = [](const uffd_msg& message) { return message.event != UFFD_EVENT_PAGEFAULT; };
  if (const auto read = std::ranges::count_if(std::span(messages).first(count), is_event); read > 0)
    tracer_.OnEventsRead(static_cast<size_t>(read));
  for (size_t i = 0; i < count; ++i) {
    const auto message = messages[i].arg;
    switch (messages[i].event) {
      case UFFD_EVENT_PAGEFAULT:
        events[i] = {.pages = OnePage(PageAt(message.pagefault.address)),
                     .thread = static_cast<pid_t>(message.pagefault.feat.ptid),
                     .offset = static_cast<uint16_t>(message.pagefault.address % kPageSize),
                     .write = (message.pagefault.flags & UFFD_PAGEFAULT_FLAG_WRITE) != 0,
                     .write_protected = (message.pagefault.flags & UFFD_PAGEFAULT_FLAG_WP) != 0};
        context_.wakers.NoteFault(fd(), events[i].pages.begin, process_.pid(), events[i].thread);
        break;
      case UFFD_EVENT_FORK:
        events[i] = {.kind = kFork, .child = OpenChild(Fd(static_cast<int>(message.fork.ufd)))};
        break;
      case UFFD_EVENT_REMAP:
        events[i] = {kRemap, PagesOf({message.remap.from, message.remap.from + message.remap.len}),
                     PageAt(message.remap.to)};
        if (std::ranges::any_of(let_go_during_call_, [&](PageRange pages) {
              return pages.Overlaps(PagesOf({message.remap.to, message.remap.to + message.remap.len}));
            })) {
          return Error{
              Format("process {} has moved memory to {:#x} while the pager was letting go of a shared "
                     "mapping there, so the job is being stopped; report this",
                     process_.pid(), uint64_t{message.remap.to})};
        }
        break;
      default:
        events[i] = {messages[i].event == UFFD_EVENT_UNMAP ? kUnmap : kRemove,
                     PagesOf({message.remove.start, message.remove.end})};
    }
  }
  return count;
}

int Userfault::Register(PageRange pages) {
  constexpr uint64_t kMode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP;
  return Control(fd(), UFFDIO_REGISTER, uffdio_register{.range = Bytes(pages), .mode = kMode});
}

void Userfault::Fill(Copy& copy) {
  Waker* waker = copy.wake && !copy.by_worker ? context_.wakers.Find(fd(), copy.pages) : nullptr;
  FillPages(fd(), copy, {.wake = copy.wake && waker == nullptr, .spare_guards = context_.spares_guards});
  if (waker != nullptr && copy.done > 0) waker->Wake(fd(), copy.filled(), Clock::now());
  // The kernel puts no small page into a mapping of hugetlbfs.
  if (copy.error == EINVAL && !copy.by_worker && FindPid() != 0 &&
      MappingFlags(process_.pid(), AddressOf(copy.filled().end)).value_or("").find(" ht") !=
          std::string::npos)
    LetGoOfMapping(copy.filled().end);
}

int Userfault::Protect(PageRange pages) {
  return Control(fd(), UFFDIO_WRITEPROTECT, uffdio_writeprotect{Bytes(pages), UFFDIO_WRITEPROTECT_MODE_WP});
}

int Userfault::Unprotect(PageRange pages, bool wake) {
  Waker* waker = wake ? context_.wakers.Find(fd(), pages) : nullptr;
  const uint64_t mode = wake && waker == nullptr ? 0 : UFFDIO_WRITEPROTECT_MODE_DONTWAKE;
  const int error = Control(fd(), UFFDIO_WRITEPROTECT, uffdio_writeprotect{Bytes(pages), mode});
  if (waker != nullptr && error == 0) waker->Wake(fd(), pages, Clock::now());
  return error;
}

void Userfault::Wake(PageRange pages) { Control(fd(), UFFDIO_WAKE, Bytes(pages)); }

int Userfault::Poison(PageNumber number) {
  return Control(fd(), kUffdPoisonIoctl, UffdPoison{Bytes(OnePage(number)), kUffdPoisonDontWake});
}

int Userfault::ZeroIfEmpty(PageNumber number) {
  return Control(fd(), UFFDIO_ZEROPAGE, uffdio_zeropage{.range = Bytes(OnePage(number))});
}

int Userfault::FindMapping(PageRange pages) {
  int error = Probe(fd(), pages);
  // The mapping may have been moved just now, and then a second call sees the event.
  if (error == ENOENT) error = Probe(fd(), pages);
  if (error == 0 || error == EEXIST || error == EFAULT || error == EIO) {
    LetGoOfMapping(pages.begin);
    return ENOENT;
  }
  return error == EINVAL ? 0 : error;
}

// The kernel unregisters whatever lies at the addresses, even while a mapping call is under way.
void Userfault::LetGoOfMapping(PageNumber number) {
  const std::optional<PageRange> mapping = FindPid() != 0 ? MappingFrom(number) : std::nullopt;
  if (Changing(fd())) return;
  const PageRange pages = mapping && mapping->Contains(number) ? *mapping : OnePage(number);
  // Some kernels would also unregister a mapping that the program serves with its own userfaultfd.
  if (Register(pages) == EBUSY) return;
  Control(fd(), UFFDIO_UNREGISTER, Bytes(pages));
  if (!Changing(fd())) return;
  // A far mapping that has moved here just before is still here, since its call has not returned.
  const std::vector<MapsLine> maps = ReadMaps(process_.pid());
  if (maps.empty()) let_go_during_call_.push_back(pages);
  for (const MapsLine& line : maps) {
    const PageRange part = PagesOf(line.addresses).Clip(pages);
    if (PagesOf(line.addresses).Overlaps(pages) && !line.name.starts_with('/') &&
        MappingFlags(process_.pid(), AddressOf(part.begin)).value_or("").find(" um") == std::string::npos)
      let_go_during_call_.push_back(part);
  }
}

std::optional<ForkAdvice> Userfault::ReadForkAdvice(PageNumber number) {
  if (FindPid() == 0) return std::nullopt;
  const std::optional<ForkAdvice> advice = process_.ReadForkAdvice(number);
  // After an exec, the flags would be another mapping's.
  return Alive() ? advice : std::nullopt;
}

bool Userfault::KillWithPager(pid_t thread) {
  // A fault names its thread as that thread's own PID namespace does, so the number may mean another process
  // here.
  if (!kill_ && process_.pid() == 0) Recognize(thread);
  if (!kill_) kill_ = KillOnClose::Arrange(process_.pid(), fd());
  // That signal does not reach a vfork child.
  if (*kill_ != nullptr) Hold();
  return *kill_ != nullptr;
}

}  // namespace farheap
