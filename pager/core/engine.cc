#include "pager/core/engine.h"

#include <fcntl.h>
#include <sched.h>

#include <sstream>
#include <thread>

#include "pager/linux/process_scan.h"

namespace farheap {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr size_t kFaultsOfAFavourite = 8;

PageRange PagesOf(uint64_t start, uint64_t end) {
  return {start >> kPageShift, RoundUpToPage(end) >> kPageShift};
}

Error LostPage(const AddressSpace& space, PageNumber number) {
  std::ostringstream message;
  message << "process " << space.pid << " needs its page at 0x" << std::hex << (number << kPageShift)
          << ", whose contents are no longer known, so the job is being stopped; make mapping calls through "
             "libc, not by inline assembly, or else report this with the kernel's version";
  return {message.str()};
}

}  // namespace

Engine::Engine(const KernelSupport& kernel, Store& store, EventPoller& poller, Statistics& statistics,
               const Time& now, std::function<void(bool)> report)
    : kernel_(kernel),
      store_(store),
      poller_(poller),
      statistics_(statistics),
      now_(now),
      states_(store, statistics),
      evictions_(states_, store, retry_queue_, statistics, now),
      evictor_(spaces_, states_, evictions_, retry_queue_, store, kernel.can_move, now),
      page_ins_(states_, store, statistics, CopyThreads::SizeForThisHost()),
      read_ahead_(spaces_, states_, page_ins_),
      mappings_(states_, evictions_, store),
      requests_(states_, evictions_, evictor_, read_ahead_, mappings_, statistics, std::move(report)),
      faults_(spaces_, states_, evictions_, evictor_, read_ahead_, requests_, statistics, now) {}

Result<AddressSpace*> Engine::AddSpace(Userfault userfault) {
  AddressSpace& space = spaces_.Add(std::move(userfault), now_);
  const Status added = poller_.Add(space.userfault.fd(), Source::kUserfault, static_cast<uint32_t>(space.id));
  if (!added) return added.error();
  return &space;
}

Result<AddressSpace*> Engine::Claimed(PendingAgent& pending, AttachReply& reply) {
  reply.error = ESRCH;
  if (!pending.userfault) {
    for (AddressSpace* space : spaces_.all()) {
      if (space->token == pending.request.token) return space;
    }
    return nullptr;
  }
  Userfault userfault(std::move(pending.userfault));
  const PageNumber signals = pending.request.signal_pages >> kPageShift;
  reply.error = userfault.Enable(kernel_.features);
  if (reply.error == 0) reply.error = userfault.Register({signals, signals + kSignalPages});
  if (reply.error != 0) return nullptr;
  Result<AddressSpace*> space = AddSpace(std::move(userfault));
  if (space) (*space)->signal_pages = signals;
  return space;
}

Status Engine::Admit(PendingAgent pending) {
  AttachReply reply{.follows_forks = kernel_.follows_forks,
                    .can_move = kernel_.can_move,
                    .wants_exit_notice = pending.pid == 1};
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("the pager cannot take another process");
  const Fd agents_end(ends[0]);
  Fd own_end(ends[1]);
  const Result<AddressSpace*> claimed = Claimed(pending, reply);
  if (!claimed) return claimed.error();
  const int socket = pending.socket.get();
  if (*claimed == nullptr) {
    Send(socket, reply);
    return {};
  }
  AddressSpace& space = **claimed;
  if (space.agent) Detach(space);
  space.agent = std::make_unique<AgentLink>(std::move(pending.socket), std::move(pending.channel),
                                            std::move(pending.memory), std::move(own_end), pending.pid,
                                            pending.request.agent_tid);
  space.pid = pending.pid;
  space.agent->channel().idle_heap_limit = idle_heap_limit_;
  space.paused = false;
  // Only a child waits before its pages are counted.
  space.since = pending.request.forked ? now_ : Time();
  evictor_.RetryRange(space, kEverything);
  reply.error = 0;
  const int granted[] = {space.userfault.fd(), agents_end.get()};
  if (Send(socket, reply, granted) == 0) space.kill_on_close.reset();
  return poller_.Add(socket, Source::kAgent, static_cast<uint32_t>(space.id));
}

Status Engine::HearSpace(SpaceId id, bool spinning) {
  AddressSpace* space = spaces_.Find(id);
  if (space == nullptr) return {};
  if (Status dropped = DropFavourite(); !dropped) return dropped;
  heard_in_a_row_ = spinning && std::exchange(last_heard_, id) == id ? heard_in_a_row_ + 1 : 0;
  if (heard_in_a_row_ >= kFaultsOfAFavourite) {
    favourite_ = space;
    poller_.Remove(space->userfault.fd());
  }
  const Result<bool> read = Read(*space);
  return read ? Status() : read.error();
}

Result<bool> Engine::ReadFavourite() {
  // Reading needs the event lock while there are orders, and the agent should have it the rest of the time.
  if (favourite_->agent && favourite_->agent->busy() && !favourite_->userfault.Readable()) return false;
  return Read(*favourite_);
}

Status Engine::DropFavourite() {
  const AddressSpace* space = std::exchange(favourite_, nullptr);
  if (space == nullptr) return {};
  heard_in_a_row_ = 0;
  return poller_.Add(space->userfault.fd(), Source::kUserfault, static_cast<uint32_t>(space->id));
}

Result<bool> Engine::Read(AddressSpace& space) {
  const bool lock = space.agent && space.agent->busy();
  if (lock && !space.agent->TryLock()) {
    if (space.agent->stalled()) std::this_thread::sleep_for(milliseconds(1));
    sched_yield();
    return true;
  }
  std::array<uffd_msg, 32> buffer;
  const int count = space.userfault.Read(buffer);
  const std::span<const uffd_msg> messages(buffer.data(), static_cast<size_t>(std::max(count, 0)));
  Status status;
  if (count < 0) status = SystemError("the pager cannot follow a fork", -count);
  for (const uffd_msg& message : messages) {
    if (message.event != UFFD_EVENT_PAGEFAULT && status) status = ApplyEvent(space, message);
  }
  if (lock) space.agent->Unlock();
  if (!status) return status.error();
  for (const uffd_msg& message : messages) {
    if (message.event == UFFD_EVENT_PAGEFAULT) faults_.Add(space, message);
  }
  return count > 0;
}

Status Engine::ApplyEvent(AddressSpace& space, const uffd_msg& event) {
  faults_.NoteEvent(space);
  if (event.event == UFFD_EVENT_REMOVE) {
    mappings_.OnRemove(space, PagesOf(event.arg.remove.start, event.arg.remove.end));
  } else if (event.event == UFFD_EVENT_UNMAP) {
    mappings_.OnUnmap(space, PagesOf(event.arg.remove.start, event.arg.remove.end));
  } else if (event.event == UFFD_EVENT_REMAP) {
    const auto& remap = event.arg.remap;
    mappings_.OnRemap(space, PagesOf(remap.from, remap.from + remap.len), remap.to >> kPageShift);
  } else if (event.event == UFFD_EVENT_FORK) {
    const Result<AddressSpace*> child = AddSpace(Userfault(Fd(static_cast<int>(event.arg.fork.ufd))));
    if (!child) return child.error();
    mappings_.OnFork(space, **child);
  }
  return {};
}

void Engine::HearAgent(SpaceId id) {
  AddressSpace* space = spaces_.Find(id);
  if (space != nullptr && space->agent && !space->agent->Listen()) Detach(*space);
}

void Engine::Detach(AddressSpace& space) {
  evictions_.Abandon(space);
  poller_.Remove(space.agent->socket());
  space.agent.reset();
  space.request_progress.reset();
  space.since = space.probe_at = now_;
  space.pages.ForEach(kEverything, [&](PageNumber, Page& page) {
    if (page.state == PageState::kLocal) states_.Uncount(space, page);
  });
}

// Nothing announces the end of a space that has no agent, so it is asked after, less and less often.
void Engine::RemoveEndedSpaces() {
  for (size_t i = spaces_.all().size(); i-- > 0;) {
    AddressSpace& space = *spaces_.all()[i];
    if (!space.agent && now_ >= space.probe_at) {
      space.ended = !Userfault::Alive(space.userfault.fd());
      space.probe_at =
          now_ + std::clamp<Duration>((now_ - space.since) / 4, milliseconds(1), milliseconds(400));
    }
    if (space.agent && space.watch_threads && now_ >= space.probe_at) {
      if (OneThreadLeft(space.agent->pid())) space.agent->Send(AgentMessage::kAlone);
      space.probe_at = now_ + milliseconds(200);
    }
    if (!space.ended) continue;
    if (space.agent) Detach(space);
    mappings_.Forget(space, kEverything);
    faults_.Forget(space.id);
    read_ahead_.Forget(space.id);
    evictor_.Forget(space.id);
    poller_.Remove(space.userfault.fd());
    if (favourite_ == &space) favourite_ = nullptr;
    spaces_.Remove(space.id);
  }
}

void Engine::AnnouncePressure() {
  const bool binds = idle_heap_limit_ != 0 || states_.resident() > states_.budget() / 4 * 3;
  const uint64_t limit = binds ? std::clamp<uint64_t>(statistics_.budget_bytes / 16, kMiB / 2, 64 * kMiB) : 0;
  if (std::exchange(idle_heap_limit_, limit) == limit) return;
  for (const AddressSpace* space : spaces_.all()) {
    if (space->agent) space->agent->channel().idle_heap_limit = limit;
  }
}

Result<bool> Engine::Run(bool cpu_contended) {
  bool worked = false;
  for (AddressSpace* space : spaces_.all()) {
    if (space->Unsettled()) worked = mappings_.Settle(*space) || worked;
  }
  worked = page_ins_.Run(cpu_contended) || worked;
  if (store_.LossReason()) return store_.LossReason().value();
  // Faults come before the evictor, so that none finds its page gone again.
  worked = faults_.Retry() || worked;
  for (const AddressSpace* space : spaces_.all()) {
    if (space->needs_lost_page) return LostPage(*space, *space->needs_lost_page);
  }
  worked = evictor_.Run(page_ins_.store_is_synchronous()) || worked;
  worked = read_ahead_.Run() || worked;
  AnnouncePressure();
  RemoveEndedSpaces();
  if (worked) worked_at_ = now_;
  return worked;
}

std::optional<Duration> Engine::PrepareToSleep() {
  std::optional<Duration> limit = store_.PrepareToSleep();
  const auto offer = [&](Duration time) { limit = std::min(limit.value_or(time), time); };
  if (const std::optional<Time> deadline = evictor_.Deadline()) offer(*deadline - now_);
  // The kernel does not say when it is ready to be asked again after EAGAIN.
  const auto unsettled = [](const AddressSpace* space) { return space->Unsettled(); };
  if (faults_.waiting() || page_ins_.backlog() ||
      std::any_of(spaces_.all().begin(), spaces_.all().end(), unsettled)) {
    offer(std::clamp<Duration>((now_ - worked_at_) / 4, microseconds(100), milliseconds(20)));
  }
  for (const AddressSpace* space : spaces_.all()) {
    if (!space->agent || space->watch_threads) offer(space->probe_at - now_);
    if (space->agent && !space->agent->PrepareToSleep()) offer(Duration::zero());
  }
  return limit;
}

void Engine::SetBudget(uint64_t bytes) {
  states_.SetBudget(bytes);
  read_ahead_.prefetcher().SetCapacity(states_.budget());
}

void Engine::UpdateStatistics() {
  statistics_.store = store_.Counters();
  statistics_.remote_bytes = statistics_.store.remote_bytes;
  statistics_.pages_degraded = statistics_.store.pages_degraded;
  statistics_.prefetch_used = read_ahead_.prefetcher().pages_used();
  statistics_.unevictable_bytes = states_.unevictable() * kPageSize;
  statistics_.miss_curve = states_.policy().miss_curve();
}

}  // namespace farheap
