#pragma once

#include "common/os/fd.h"
#include "common/os/poller.h"
#include "pager/core/ports.h"
#include "pager/linux/copy_threads.h"
#include "pager/linux/kill_on_close.h"
#include "pager/linux/userfault_holder.h"
#include "pager/linux/wakers.h"

namespace farheap {

// The userfaultfd of one address space.
class Userfault final : public MemoryPort {
 public:
  Userfault(Fd fd, Poller& poller, CopyThreads& threads, Wakers& wakers);
  ~Userfault() override;

  int fd() const { return fd_.get(); }
  // The host service may have done so already, with fork events.
  int Enable(uint64_t features);
  bool follows_forks() const { return follows_forks_; }
  bool Readable() const;
  void Unwatch() { poller_.Remove(fd()); }
  // The process has an agent now, which holds the descriptor too.
  void NoteAgent(pid_t pid);
  // Children inherit the holder. Without one, Hold fails.
  void set_holder(std::shared_ptr<UserfaultHolder> holder) { holder_ = std::move(holder); }
  UserfaultHolder* holder() const { return holder_.get(); }
  bool Hold() { return holder_ && holder_->Hold(fd()); }
  // Whether a child is held from its fork event on.
  void set_holds_children(bool holds) { holds_children_ = holds; }
  // Whether any process still uses the address space behind `fd`.
  static bool InUse(int fd);

  uint64_t token() const override { return token_; }
  Status Watch(SpaceId id) override;
  Result<size_t> Read(std::span<MemoryEvent> events) override;
  int Register(PageRange pages) override;
  void Fill(Copy& copy) override;
  void FillInParallel(std::span<Copy> copies) override;
  int Protect(PageRange pages) override;
  int Unprotect(PageRange pages, bool wake) override;
  void Wake(PageRange pages) override;
  int Poison(PageNumber number) override;
  int FindMapping(PageRange pages) override;
  int ZeroIfEmpty(PageNumber number) override;
  bool FindPresent(PageNumber first, std::span<uint8_t> present) override;
  bool KillWithPager(pid_t thread, PageNumber token_page) override;

 private:
  std::unique_ptr<Userfault> AdoptChild(Fd fd);

  Fd fd_;
  Poller& poller_;
  CopyThreads& threads_;
  Wakers& wakers_;
  std::shared_ptr<UserfaultHolder> holder_;
  bool holds_children_ = true;
  uint64_t token_ = 0;
  pid_t pid_ = 0;
  bool follows_forks_ = true;                         // As is true of one that a fork event has brought.
  std::optional<std::unique_ptr<KillOnClose>> kill_;  // Null inside if it could not be arranged.
};

}  // namespace farheap
