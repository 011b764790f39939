#pragma once

#include "common/os/fd.h"
#include "common/os/poller.h"
#include "pager/core/ports.h"
#include "pager/linux/userfault/caller_tracer.h"
#include "pager/linux/userfault/kill_on_close.h"
#include "pager/linux/userfault/process_view.h"
#include "pager/linux/userfault/userfault_holder.h"
#include "pager/linux/userfault/wakers.h"

namespace farheap {

// The userfaultfd of one address space.
class Userfault final : public MemoryPort {
 public:
  // What the address spaces of one job share.
  struct Context {
    Poller& poller;
    Wakers& wakers;
    // By the number of its space. An entry means nothing once that space is gone.
    std::vector<Userfault*>& watched;
    bool spares_guards = false;  // Fills zeros by UFFDIO_ZEROPAGE.
    bool may_trace = false;
  };

  Userfault(Fd fd, const Context& context, PageNumber token_page);
  ~Userfault() override;

  int fd() const { return fd_.get(); }
  // The host service may have done so already, with fork events.
  int Enable(uint64_t features);
  bool follows_forks() const { return follows_forks_; }
  bool Readable() const { return Readable(fd()); }
  void Unwatch() { context_.poller.Remove(fd()); }
  // The process has an agent now, which holds the descriptor too.
  void NoteAgent(ProcessView process);
  // Children inherit the holder. Without one, Hold fails.
  void set_holder(std::shared_ptr<UserfaultHolder> holder) { holder_ = std::move(holder); }
  UserfaultHolder* holder() const { return holder_.get(); }
  bool Hold() { return holder_ && holder_->Hold(fd()); }
  // Whether a child is held from its fork event on.
  void set_holds_children(bool holds) { holds_children_ = holds; }
  // Whether any process still uses the address space behind `fd`.
  static bool InUse(int fd);
  // Whether a mapping call is under way in it.
  static bool Changing(int fd);
  static bool Readable(int fd);
  using MemoryPort::Changing;

  uint64_t token() const override { return token_; }
  Status Watch(SpaceId id) override;
  Result<size_t> Read(std::span<MemoryEvent> events) override;
  int Register(PageRange pages) override;
  void Fill(Copy& copy) override;
  int Protect(PageRange pages) override;
  int Unprotect(PageRange pages, bool wake) override;
  void Wake(PageRange pages) override;
  int Poison(PageNumber number) override;
  int FindMapping(PageRange pages) override;
  int ZeroIfEmpty(PageNumber number) override;
  bool ReadSharing(PageNumber first, std::span<bool> shared) override {
    return process_.ReadSharing(first, shared);
  }
  bool ReadEntries(PageNumber first, std::span<PageEntry> entries) override {
    return process_.ReadEntries(first, entries);
  }
  void FindProcess() override { FindPid(); }
  std::optional<PageRange> MappingFrom(PageNumber number) override { return process_.MappingFrom(number); }
  std::optional<ForkAdvice> ReadForkAdvice(PageNumber number) override;
  bool MayHaveOwnUserfault() override { return FindPid() == 0 || process_.MayHaveOwnUserfault(); }
  CallerPort& callers() override { return tracer_; }
  bool KillWithPager(pid_t thread) override;

 private:
  std::unique_ptr<Userfault> OpenChild(Fd fd);
  // Takes the process for this space's if it has the token.
  bool Recognize(pid_t pid);
  // Zero while the process is unknown.
  pid_t FindPid();
  // For a mapping that is not anonymous, and was registered because it appeared among found ones.
  void LetGoOfMapping(PageNumber number);

  Fd fd_;
  const Context context_;
  const PageNumber token_page_;
  ProcessView process_;
  std::shared_ptr<UserfaultHolder> holder_;
  bool holds_children_ = true;
  pid_t parent_pid_ = 0;
  CallerTracer tracer_{fd_.get(), [this] { return context_.may_trace ? FindPid() : 0; }};
  std::vector<PageRange> let_go_during_call_;  // Far pages may have been moved there just before.
  uint64_t token_ = 0;
  bool follows_forks_ = true;                         // As is true of one that a fork event has brought.
  std::optional<std::unique_ptr<KillOnClose>> kill_;  // Null inside if it could not be arranged.
};

}  // namespace farheap
