#include "pager/testing/fake_preload.h"

#include "common/base/check.h"

namespace farheap::testing {

using enum RequestKind;

FakePreload::Lock::Lock(FakePreload& preload, bool taken, std::optional<MappingCall> mapping_call)
    : preload_(preload), taken_(taken) {
  if (!taken) return;
  preload.scheduler_.WaitUntil([&] { return !preload.locked; });
  preload.locked = true;
  Publish(mapping_call);
}

FakePreload::Lock::~Lock() {
  if (!taken_) return;
  Publish(std::nullopt);
  preload_.locked = false;
}

void FakePreload::Lock::Publish(std::optional<MappingCall> mapping_call) {
  preload_.scheduler_.Preempt();
  if (!preload_.agent) return;
  AgentChannel& channel = preload_.agent->channel();
  channel.mapping_calls = mapping_call ? 1 : 0;
  const auto bytes = [](PageRange pages) { return ByteRange{AddressOf(pages.begin), AddressOf(pages.end)}; };
  preload_.scheduler_.Preempt();
  if (mapping_call)
    channel.Announce(
        {bytes(mapping_call->unmapped), bytes(mapping_call->target), bytes(mapping_call->discarded)});
}

int FakePreload::Ask(pid_t thread, RequestKind kind, PageRange pages) {
  if (!HasAgent()) return ENOTCONN;
  if (kind == kPin || kind == kPinStack)
    memory_.ForEach(pages, [](FakePage& page) { page.mapping.was_kept_local = true; });
  Mailbox& mailbox = agent->channel().mailbox;
  mailbox.kind = kind;
  mailbox.addresses = {AddressOf(pages.begin), AddressOf(pages.end)};
  mailbox.open = true;
  for (int rings = 0; mailbox.open && !agent->channel().closed; ++rings) {
    Check(rings < 1000, "one of the doorbells faults");
    memory_.Touch(thread, memory_.signal_pages() + PageCount(kFirstDoorbell + rings_++ % 2), true);
  }
  return mailbox.open ? ENOTCONN : mailbox.error;
}

void FakePreload::CatchUp(pid_t thread) {
  for (const int doorbell : {kFirstDoorbell, kSecondDoorbell})
    memory_.Touch(thread, memory_.signal_pages() + doorbell, true);
}

void FakePreload::TrackAll(pid_t thread) {
  for (PageRange rest = memory_.area(), part; !rest.empty(); rest.begin = part.end) {
    const bool far = memory_[rest.begin].mapping.far;
    for (part = OnePage(rest.begin); part.end < rest.end && memory_[part.end].mapping.far == far;) ++part.end;
    if (!far) continue;
    memory_.ForEach(part, [](FakePage& page) { page.known_guard = false; });
    if (Ask(thread, kTrack, part) == 0) Ask(thread, kAdopt, part);
  }
  ReportAdvice(thread, memory_.area());
}

void FakePreload::ReportAdvice(pid_t thread, PageRange pages) {
  has_unreported_advice = has_unreported_advice || !HasAgent();
  for (PageNumber number = pages.begin; number < pages.end; ++number) {
    const FakePage page = memory_[number];
    if (page.mapping.far && page.mapping.dont_fork) Ask(thread, kDontFork, OnePage(number));
    if (page.mapping.far && page.mapping.wipe_on_fork) Ask(thread, kWipeOnFork, OnePage(number));
    if (page.mapping.far && page.entry.guard) Ask(thread, kGuard, OnePage(number));
  }
}

}  // namespace farheap::testing
