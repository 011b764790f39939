#pragma once

#include "pager/testing/fake_preload.h"

namespace farheap::testing {

class FakeProcess;
class World;

// The calls that a program makes. Each seed leaves some out, so that the others meet more often.
enum class Call : uint8_t {
  kUnmap,
  kMove,
  kRegrow,
  kDiscard,
  kFree,
  kProtect,
  kPin,
  kAdvise,
  kRequest,
  kFork
};
inline constexpr std::array kCallNames = {"unmap",   "move", "regrow", "discard", "free",
                                          "protect", "pin",  "advise", "request", "fork"};

// The threads of a correct program, which do at random what programs can. Each read is checked.
//
// A thread changes only mappings that no other thread is using. It loses an address as soon as the kernel has
// freed it, and nobody uses a mapping before the call that makes it has returned. No lock orders the calls
// that go round the preload.
class FakeProgram {
 public:
  FakeProgram(World& world, FakeProcess& process);

  // One call, or a run of reads or writes.
  void Step(pid_t thread);
  void Access(pid_t thread, PageRange pages, bool write);
  PageRange RandomRange(PageCount longest);
  bool InCall() const;

 private:
  // Who is using an address.
  struct Use {
    pid_t owner = 0;
    bool owner_discards = false;  // Others may read the page meanwhile.
    uint32_t visitors = 0;
  };
  struct Caller {
    pid_t thread;
    bool raw;  // The call goes round the preload.
  };

  Use& UseOf(PageNumber number) { return uses_[(number - FakeMemory::kFirstPage).value()]; }
  bool Claim(pid_t thread, PageRange pages);
  void AccessPage(pid_t thread, PageNumber number, bool write);
  // The start of the range, as far as the program knows it to be one mapping.
  PageRange FirstBlock(PageRange pages);
  void Make(Call call, Caller caller, PageRange pages);
  void Fork(Caller caller);
  void MakeHardCall(Caller caller, PageRange pages);
  // Whether a mapping has just grown over the old address of an unmarked page there.
  bool IsUnsettledGrowth(PageRange pages) const;
  bool MayUnmap(PageRange pages) const;
  void Unmap(Caller caller, PageRange pages, bool replaces);
  void Move(Caller caller, PageRange from);
  void Grow(Caller caller, PageRange pages);
  void GrowOver(Caller caller, PageRange tail);
  void NoteGrowth(Caller caller, PageRange grown);
  bool MayGrow(Caller caller);
  void Discard(Caller caller, PageRange pages, bool lazily);
  void Protect(Caller caller, PageRange pages, bool read_only);
  void Pin(Caller caller, PageRange pages);
  void AdviseOnForks(Caller caller, PageRange pages);
  void Guard(Caller caller, PageRange pages);
  void Request(pid_t thread, PageRange pages);

  World& world_;
  Scheduler& scheduler_;
  FakeProcess& process_;
  FakeMemory& memory_;
  FakePreload& preload_;
  std::vector<Use> uses_;
  // Programs use again what they have just used, and the kernel hands out again what was just freed.
  PageRange last_used_;
  PageRange last_vacated_;
  PageRange grown_over_unmarked_;
};

}  // namespace farheap::testing
