#pragma once

// All that the core knows of the world besides the Store. pager/linux has the real thing, and pager/testing a
// fake. The core itself makes no system call and reads no clock.

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "pager/policy/page_key.h"
#include "pager/policy/page_use.h"
#include "pager/protocol/channel.h"

namespace farheap {

// The differences between kernels that the core has to know of.
struct KernelTraits {
  bool can_move = false;
  bool has_markers = false;
  // UFFDIO_COPY replaces a guard page. A fill with zeros then uses UFFDIO_ZEROPAGE, which spares guards but
  // fails on a marker.
  bool fill_replaces_guard = false;
};

// Fills pages that are missing, from the first on, until one cannot be.
struct Copy {
  static constexpr PageCount kMostZeros = 256;

  PageRange pages;
  // Null for zeros. Nothing is then filled unless all the pages are in one mapping.
  const std::byte* bytes = nullptr;
  bool writable = true;
  bool wake = true;

  bool by_worker = false;  // Other threads may be filling too.
  PageCount done;
  int error = 0;  // Why the page after `done` was not filled.

  PageRange filled() const { return {pages.begin, pages.begin + done}; }
};

struct MemoryEvent;

// What the kernel's page table has at an address.
enum class PageEntry : uint8_t {
  kNone,
  kPage,
  kMarker,  // Or a write-protected page that is swapped out.
  kGuard,
};

// What madvise has told forks to do with a mapping.
struct ForkAdvice {
  bool leave_out = false;
  bool wipe = false;
};

// A mapping call whose thread the pager keeps from returning.
struct HeldCall {
  enum class Kind : uint8_t { kUnmap, kRemap, kAdvise, kFork };

  pid_t thread = 0;
  Kind kind = Kind::kFork;
  PageRange pages;  // Each of its events begins in this range or in `target`.
  PageRange target;
};

// The threads of one process that are making mapping calls.
class CallerPort {
 public:
  // Has threads whose events wait to be read stop at the end of their calls, and returns those that were not
  // held before. It may miss some. With `must_find`, it waits for the caller of the next event, and misses
  // that only if it cannot be traced or gets no core. It returns nothing if there is nothing to read, or
  // during that wait.
  virtual std::optional<std::vector<HeldCall>> Hold(bool must_find) = 0;
  // Whether a held thread's call has succeeded. Nothing while the call is under way.
  virtual std::optional<bool> Worked(pid_t thread) = 0;
  // Lets all go on. False if it has to be called again.
  virtual bool Release() = 0;

 protected:
  ~CallerPort() = default;
};

// One address space, as its userfaultfd shows it. Calls return 0 or an errno value. EAGAIN means that a
// mapping call is under way, ENOENT that the range is not one registered mapping, and ESRCH that the space
// has ended.
class MemoryPort {
 public:
  virtual ~MemoryPort() = default;

  // A random number that is not zero. A process shows it to prove that this is its address space.
  virtual uint64_t token() const = 0;
  // Has the event loop call Engine::Read with this id whenever there is something to read.
  virtual Status Watch(SpaceId id) = 0;
  // Returns how many there were. Reading an event lets the call that raised it go on.
  virtual Result<size_t> Read(std::span<MemoryEvent> events) = 0;

  virtual int Register(PageRange pages) = 0;
  virtual void Fill(Copy& copy) = 0;
  virtual int Protect(PageRange pages) = 0;
  virtual int Unprotect(PageRange pages, bool wake) = 0;
  virtual void Wake(PageRange pages) = 0;
  // Makes a page that is missing raise SIGBUS, or fails with EEXIST. Kernels before 6.6 give EINVAL.
  virtual int Poison(PageNumber number) = 0;
  // 0 if the pages lie in one registered mapping. ENOENT holds for the events that have been read so far. A
  // mapping of shared memory counts as not registered, and is unregistered.
  virtual int FindMapping(PageRange pages) = 0;
  int FindMapping(PageNumber number) { return FindMapping(OnePage(number)); }
  // EEXIST if there is a page, or the marker that Protect leaves where there is none. Otherwise it puts the
  // kernel's page of zeros there, and returns 0. Workers may call it at the same time.
  virtual int ZeroIfEmpty(PageNumber number) = 0;
  // Lets ReadEntries answer for a new child, if that shows in /proc by now.
  virtual void FindProcess() {}
  // These four ask /proc, which does not wait for events to be read. False or nothing if it does not answer.
  virtual bool ReadEntries(PageNumber first, std::span<PageEntry> entries) = 0;
  // For each page, whether it is there and another process has the same one.
  virtual bool ReadSharing(PageNumber first, std::span<bool> shared) = 0;
  // The mapping that has this page or else the next one, registered or not. Empty if there is none.
  virtual std::optional<PageRange> MappingFrom(PageNumber number) = 0;
  // Of the page's mapping. It takes long in a large process.
  virtual std::optional<ForkAdvice> ReadForkAdvice(PageNumber number) = 0;
  // False if /proc shows that the program holds no userfaultfd.
  virtual bool MayHaveOwnUserfault() = 0;
  virtual CallerPort& callers() = 0;
  // Has the kernel kill the process if the pager and its supervisor die, until it next gets an agent.
  // `thread` is waiting on a signal page. False if that cannot be arranged.
  virtual bool KillWithPager(pid_t thread) = 0;

  bool Changing() { return FindMapping(PageAt(kMiB)) == EAGAIN; }
  bool Alive() { return FindMapping(PageAt(kMiB)) != ESRCH; }
};

struct MemoryEvent {
  enum class Kind : uint8_t { kFault, kRemove, kUnmap, kRemap, kFork };

  Kind kind = Kind::kFault;
  PageRange pages;
  PageNumber remapped_to{};
  std::unique_ptr<MemoryPort> child;
  pid_t thread = 0;     // That faults, as its own PID namespace numbers it.
  uint16_t offset = 0;  // Of the access, in its page.
  bool write = false;
  bool write_protected = false;  // The page was there.
};

// Whether pages may leave a process now, given the facilities of the kernel that it uses.
struct Clearance {
  enum class Verdict : uint8_t {
    kSafe,
    kNotYet,   // The look goes on.
    kBlocked,  // The same, but it has long been waiting for the process.
    kNotNow,
    kNever,
  };

  Verdict verdict = Verdict::kSafe;
  std::string reason;  // For a warning, with its cure. Empty if there is nothing to say.
};

// One agent, and the process that it is in. No call waits for the agent.
class AgentPort {
 public:
  struct PinSearch {
    bool may_have_pins;
    Duration cost;
  };

  virtual ~AgentPort() = default;

  virtual AgentChannel& channel() = 0;
  virtual pid_t pid() const = 0;
  // The agent's thread, as its own PID namespace numbers it.
  virtual pid_t tid() const = 0;
  virtual void Send(AgentMessage message) = 0;
  // Whether a signal or a debugger has stopped the agent.
  virtual bool Stopped() = 0;
  // Whether the program's threads have all ended.
  virtual bool Alone() = 0;
  virtual bool ReadMemory(uint64_t address, std::span<std::byte> into) = 0;
  virtual PinSearch FindPins() = 0;
  // Gives the memory of the channel's page buffers back to the kernel.
  virtual void FreeBuffers() = 0;
  // Starts a look at the process, or continues the last one if that has not ended. See OrderGate.
  virtual Clearance LookForHazards() { return {}; }
  // False if the user has promised that a look would find nothing. For memory that a preload has `reported`,
  // also false while nothing around the process uses such a facility.
  virtual bool MayHaveHazards(bool /*reported*/) const { return true; }
};

class AddressSpace;

// Says which pages have been used since it was last asked about them. Its answers are only hints.
class HitPort {
 public:
  static constexpr PageCount kMostPages = 8192;

  // When it takes the next question. Time::max() if it is busy with one, or has no answers.
  virtual Time ReadyAt() const = 0;
  // Has the event loop call Engine::OnHits later. With `split`, huge pages are first split into small ones.
  virtual void Ask(const AddressSpace& space, PageRange pages, bool split) = 0;

 protected:
  ~HitPort() = default;
};

// The process that the core runs in.
class JobPort {
 public:
  virtual ~JobPort() = default;

  virtual void Warn(const std::string& message) = 0;
  // Found memory has changed, or has been copied by a fork. Nobody else will say what is mapped now.
  virtual void OnFoundMemoryChanged(const AddressSpace& /*space*/, bool /*forked*/) {}
  // Whether this much more would fit under the job's memory limit.
  virtual bool HasRoomFor(uint64_t /*bytes*/) { return true; }
  // Whether a page that was write-protected may have been written without a fault.
  virtual bool MayLoseWriteProtection() { return false; }
  // Brings the statistics up to date and, if asked, writes their file.
  virtual void Report(bool write_file) = 0;
};

// Whether a call that failed in this way may work a moment later.
inline bool Transient(int error) { return error == EAGAIN || error == ENOMEM; }

}  // namespace farheap
