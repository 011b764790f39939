#include "pager/linux/processes.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <thread>

#include "pager/linux/event_source.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

constexpr size_t kReadsBeforeBusyPolling = 8;

}  // namespace

Result<AddressSpace*> Processes::FindOrAddSpace(PendingAgent& pending, AttachReply& reply) {
  if (detached_) {
    reply.error = ECANCELED;
    return nullptr;
  }
  if (!pending.userfault) {
    for (AddressSpace* space : engine_.spaces().all()) {
      if (space->memory().token() != pending.request.token || space->state() == SpaceState::kEnded) continue;
      if (!pending.request.injected || space->agent() == nullptr) return space;
      // The caller shares its memory with another process, whose agent serves both.
      reply.error = EEXIST;
      return nullptr;
    }
    reply.error = ESRCH;
    return nullptr;
  }
  const PageNumber signals = PageAt(pending.request.signal_pages);
  auto userfault =
      std::make_unique<Userfault>(std::move(pending.userfault), context_, signals + int{kTokenPage});
  reply.error = userfault->Enable(kernel_.features);
  // Without the preload, a child that is not followed would read zeros.
  if (reply.error == 0 && pending.request.injected && !userfault->follows_forks()) reply.error = EPERM;
  if (reply.error == 0) reply.error = userfault->Register({signals, signals + int{kSignalPages}});
  if (reply.error != 0) return nullptr;
  if (const Status added = AddHolder(*userfault, pending); !added) return added.error();
  return engine_.AddSpace(std::move(userfault), signals);
}

Status Processes::AddHolder(Userfault& userfault, PendingAgent& pending) {
  if (!pending.gate) return {};
  userfault.set_holder(std::make_shared<UserfaultHolder>(std::move(pending.holding_sockets), poller_));
  if (!userfault.follows_forks()) return {};
  // The first fails if the host service has made it already.
  uffdio_api api{.api = UFFD_API, .features = kernel_.features};
  ioctl(pending.gate.get(), UFFDIO_API, &api);
  uffdio_register page{.range = {pending.request.signal_pages + kSignalPages * kPageSize, kPageSize},
                       .mode = UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(pending.gate.get(), UFFDIO_REGISTER, &page) != 0) return {};
  fcntl(pending.gate.get(), F_SETFL, O_NONBLOCK);
  return userfault.holder()->AddGate(std::move(pending.gate));
}

Status Processes::OnGateReadable(int gate) {
  // A child that has not started cannot change its mappings while the engine finds out what it has inherited.
  const auto waits = [&](const AddressSpace* space) {
    const UserfaultHolder* holder = UserfaultOf(*space).holder();
    return space->changes().awaited_parent() && holder != nullptr && holder->HasGate(gate);
  };
  if (std::ranges::any_of(engine_.spaces().all(), waits)) return {};
  for (const AddressSpace* space : engine_.spaces().all()) {
    UserfaultHolder* holder = UserfaultOf(*space).holder();
    if (holder != nullptr && holder->HasGate(gate)) return holder->OpenGate(gate);
  }
  return {};
}

Status Processes::Admit(PendingAgent pending) {
  AttachReply reply{.can_move = kernel_.can_move, .dumps_are_piped = kernel_.dumps_are_piped};
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("the pager cannot take another process");
  const Fd agents_end(ends[0]);
  Fd own_end(ends[1]);
  const Result<AddressSpace*> found = FindOrAddSpace(pending, reply);
  if (!found) return found.error();
  const int socket = pending.socket.get();
  if (*found == nullptr) {
    Send(socket, reply);
    return {};
  }
  AddressSpace& space = **found;
  const bool forked = pending.request.forked;
  if (pending.request.token == 0 && pending.request.parent != 0)
    space.parent = SpaceId{pending.request.parent - 1};
  if (pending.request.injected) space.NoteInjected();
  reply.follows_forks = UserfaultOf(space).follows_forks();
  reinterpret_cast<AgentChannel*>(pending.channel.data())->accepted = true;
  reply.held_by_ring = UserfaultOf(space).Hold();
  reply.space = static_cast<uint32_t>(space.id()) + 1;
  auto link = std::make_unique<AgentLink>(std::move(pending), std::move(own_end), poller_, hazards_, kernel_);
  agents_[space.id()] = link.get();
  engine_.AttachAgent(space, std::move(link), forked);
  const int granted[] = {UserfaultOf(space).fd(), agents_end.get()};
  // An exec ends the agent. So if the agent gets the reply, the view is of its address space.
  ProcessView process(space.pid());
  if (const long error = Send(socket, reply, granted); error != 0) {
    // The kernel may have refused only the descriptors.
    Send(socket, AttachReply{.error = static_cast<int32_t>(-error)});
  } else {
    UserfaultOf(space).NoteAgent(std::move(process));
  }
  return poller_.Add(socket, EventSource{EventSource::kAgent, static_cast<uint32_t>(space.id())}.token());
}

Status Processes::OnUserfaultReadable(SpaceId id, bool spinning) {
  AddressSpace* space = engine_.spaces().Find(id);
  if (space == nullptr) return {};
  if (Status stopped = StopBusyPolling(); !stopped) return stopped;
  reads_in_a_row_ = std::exchange(last_read_, id) == id && spinning ? reads_in_a_row_ + 1 : 0;
  if (reads_in_a_row_ >= kReadsBeforeBusyPolling) {
    busy_polled_token_ = space->memory().token();
    UserfaultOf(*space).Unwatch();
  }
  const Result<bool> read = Read(*space, spinning);
  return read ? Status() : read.error();
}

void Processes::OnAgentReadable(SpaceId id) {
  AddressSpace* space = engine_.spaces().Find(id);
  if (space == nullptr || space->agent() == nullptr) return;
  if (!agents_.at(id)->Listen()) engine_.DetachAgent(*space);
}

bool Processes::Detach() {
  detached_ = true;
  const std::array<uint64_t, kPageSize / sizeof(uint64_t)> not_zero{1};
  bool told = true;
  for (AddressSpace* space : engine_.spaces().all()) {
    if (UserfaultHolder* holder = UserfaultOf(*space).holder()) holder->ReleaseAll();
    Copy copy{.pages = OnePage(space->signal_pages().begin + int{kDetachedPage}),
              .bytes = reinterpret_cast<const std::byte*>(not_zero.data())};
    space->memory().Fill(copy);
    told = told && !Transient(copy.error);
    Agent* agent = space->agent();
    if (Transient(copy.error) || agent == nullptr || agent->channel().detached.exchange(true)) continue;
    agent->port().FreeBuffers();
    agent->port().Send(AgentMessage::kDetach);
  }
  return told;
}

AddressSpace* Processes::BusyPolled() const {
  AddressSpace* space = engine_.spaces().Find(last_read_);
  return space != nullptr && space->memory().token() == busy_polled_token_ ? space : nullptr;
}

Result<bool> Processes::BusyPoll() {
  AddressSpace& space = *BusyPolled();
  // Reading needs the event lock while there are orders, and the agent should have it the rest of the time.
  if (space.HasOrders() && !UserfaultOf(space).Readable()) return false;
  return Read(space, true);
}

Status Processes::StopBusyPolling() {
  const AddressSpace* space = BusyPolled();
  if (space == nullptr) return {};
  busy_polled_token_ = reads_in_a_row_ = 0;
  return space->memory().Watch(space->id());
}

Result<bool> Processes::Read(AddressSpace& space, bool spinning) {
  // A child of libc's fork reads a token first. If it is not held, that tells it that the pager has gone.
  UserfaultOf(space).set_holds_children(space.agent() == nullptr || !space.agent()->channel().in_libc_fork);
  const Result<Engine::Heard> heard = engine_.Read(space);
  if (!heard) return heard.error();
  if (*heard == Engine::Heard::kBusy) {
    const bool stalled = space.agent() != nullptr && space.agent()->stalled();
    // On a busy host, a thread that yields loses its core for a whole time slice, and one that sleeps does
    // not.
    if (spinning && !stalled) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(stalled ? 1000 : 1));
    }
  }
  return *heard != Engine::Heard::kNothing;
}

}  // namespace farheap
