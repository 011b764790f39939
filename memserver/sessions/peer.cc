#include "memserver/sessions/peer.h"

#include <sys/epoll.h>

#include <algorithm>

#include "common/base/format.h"
#include "common/base/log.h"
#include "fabric/connection.h"
#include "memserver/memory/swap_safety.h"

namespace farheap::memserver {
namespace {

using fabric::UnexpectedMessage;

// Telling every client of every grant would take time quadratic in the number of clients.
bool IsNews(const wire::Capacity& told, const wire::Capacity& now) {
  const auto [less, more] = std::minmax(told.free_bytes, now.free_bytes);
  return told.draining != now.draining || more - less > more / 8;
}

}  // namespace

Peer::Peer(PeerId id, std::unique_ptr<PeerLink> link, PeerContext& host, Time now)
    : id_(id), link_(std::move(link)), host_(host), deadline_(now + kHandshakeLimit) {}

Peer::~Peer() {
  if (!draining_) return;
  host_.sessions.RemoveDrainReason();
  if (!host_.sessions.draining()) Log("the drain was given up; lending again");
}

Status Peer::Serve(Time now) {
  fabric::ControlChannel& channel = link_->channel();
  // A client that can no longer be written to may have left a Goodbye, so it is read to the end.
  const bool may_read = (link_->interest() & EPOLLIN) != 0 || !channel.Flush();
  const Status filled = may_read ? channel.Fill() : Status();
  Status taken = AnswerRequests();
  if (taken) taken = TakeMessages();
  Notify();
  // Even after an error, since the last message may explain it.
  Status flushed = may_read ? channel.Flush() : Status();
  if (!taken || !filled) return refusal_.value_or((taken ? filled : taken).error());
  if (!flushed && flushed.error().code != EPIPE && flushed.error().code != ECONNRESET) return flushed;

  if (role_ == Role::kStranger) return {};
  deadline_.reset();
  if (link_->needs_probes()) deadline_ = now + kProbeInterval;
  if (role_ == Role::kAdmin || link_->mid_message()) deadline_ = now + kStallLimit;
  return {};
}

Status Peer::Expire(Time now) {
  if (session_ == nullptr || !link_->needs_probes()) return Error{"it fell silent", ETIMEDOUT};
  deadline_ = now + kProbeInterval;
  return link_->Probe();
}

Status Peer::TakeMessages() {
  Status status;
  while (status && link_->FinishWrite()) {
    const Result<std::optional<wire::Message>> received = link_->channel().Receive();
    if (!received) {
      // The header of this frame tells a client of another version which one is spoken here.
      if (received.error().code == EPROTONOSUPPORT)
        Send(wire::HandshakeReply{wire::HandshakeResult::kWrongVersion});
      return received.error();
    }
    if (!*received) break;
    const wire::Message& message = **received;
    if (role_ == Role::kStranger) {
      status = Greet(message);
    } else if (role_ == Role::kAdmin) {
      status = Administer(message);
    } else if (std::holds_alternative<wire::Read>(message) || std::holds_alternative<wire::Write>(message)) {
      status = Transfer(message);
    } else {
      status = role_ == Role::kControl ? Control(message) : UnexpectedMessage();
    }
  }
  return status;
}

Status Peer::Transfer(const wire::Message& message) {
  const auto* read = std::get_if<wire::Read>(&message);
  const wire::SlabRange range =
      read != nullptr ? wire::SlabRange(*read) : wire::SlabRange(std::get<wire::Write>(message));
  const Slab* slab = session_->memory.Find(range.slab);
  if (slab == nullptr || range.length == 0 || uint64_t{range.offset} + range.length > fabric::kSlabBytes) {
    return Error{"it reached outside its slabs", EPROTO};
  }
  const std::span<std::byte> bytes = slab->bytes.subspan(range.offset, range.length);
  Counters& counters = host_.sessions.counters();
  (read != nullptr ? counters.tcp_read_bytes : counters.tcp_written_bytes) += bytes.size();
  return read != nullptr ? link_->Read(bytes, slab->block) : link_->Write(bytes, slab->block);
}

Status Peer::Control(const wire::Message& message) {
  if (std::holds_alternative<wire::Watch>(message)) {
    watching_ = true;
    return {};
  }
  if (const auto* owner = std::get_if<wire::StatedOwner>(&message)) {
    session_->stated_owner = *owner;
    return {};
  }
  if (std::holds_alternative<wire::Goodbye>(message)) {
    said_goodbye_ = true;
    return Error{"it said goodbye"};
  }
  if (requests_.size() == wire::kMaxOpenRequests) return UnexpectedMessage();
  requests_.Push(message);
  return AnswerRequests();
}

Status Peer::AnswerRequests() {
  while (!requests_.empty()) {
    const Result<bool> answered = Answer(requests_.front());
    if (!answered) return answered.error();
    if (!*answered) break;
    requests_.Pop();
  }
  return {};
}

Result<bool> Peer::Answer(const wire::Message& request) {
  if (const auto* grant = std::get_if<wire::Grant>(&request)) return Grant(grant->slab);
  if (const auto* reclaim = std::get_if<wire::Reclaim>(&request)) return Reclaim(reclaim->slab);
  SessionMemory& memory = session_->memory;
  bool granted = false;
  if (const auto* release = std::get_if<wire::Release>(&request)) {
    if (!memory.Release(release->slab)) return UnexpectedMessage();
  } else if (const auto* many = std::get_if<wire::ReclaimMany>(&request)) {
    granted = true;
    for (uint32_t index = 0; index < wire::ReclaimMany::kSlabs; ++index)
      granted = granted && (!many->Has(index) || memory.Claim(many->first + index));
  } else if (std::holds_alternative<wire::ReclaimedAll>(request)) {
    memory.ReleaseUnclaimed();
  } else if (const auto* reserve = std::get_if<wire::Reserve>(&request)) {
    granted = host_.sessions.Reserve(*session_, reserve->slabs * fabric::kSlabBytes);
    if (granted) StartServingSwap();
  } else if (const auto* stuck = std::get_if<wire::Stuck>(&request)) {
    session_->stuck = stuck->stuck;
  } else {
    return UnexpectedMessage();
  }
  Send(MakeAnswer(granted));
  return true;
}

Result<bool> Peer::Grant(uint32_t id) {
  if (session_->memory.Find(id) != nullptr) return UnexpectedMessage();
  const Result<const Slab*> slab = host_.sessions.Grant(*session_, id, link_->slab_use());
  if (slab && *slab == nullptr) return false;
  wire::Answer answer = MakeAnswer(static_cast<bool>(slab));
  if (!slab && slab.error().code != ENOSPC) answer.remote_key = wire::Answer::kCannotLend;
  slab ? link_->Offer(**slab, answer) : Send(answer);
  return true;
}

Result<bool> Peer::Reclaim(uint32_t id) {
  if (!session_->memory.Claim(id)) {
    Send(MakeAnswer(false));
    return true;
  }
  const Result<const Slab*> slab = host_.sessions.Reopen(*session_, id);
  if (!slab) return slab.error();
  if (*slab != nullptr) link_->Offer(**slab, MakeAnswer(true));
  return *slab != nullptr;
}

wire::Answer Peer::MakeAnswer(bool granted) {
  told_ = host_.sessions.CapacityFor(session_);
  return {.granted = granted, .capacity = told_};
}

void Peer::Notify() {
  if (!watching_) return;
  const wire::Capacity capacity = host_.sessions.CapacityFor(session_);
  if (!IsNews(told_, capacity)) return;
  watching_ = false;
  told_ = capacity;
  Send(wire::Notice{capacity});
  // A connection that is broken shows as such at its next turn.
  static_cast<void>(link_->channel().Flush());
}

Status Peer::Administer(const wire::Message& message) {
  SessionTable& sessions = host_.sessions;
  if (const auto* inspect = std::get_if<wire::Inspect>(&message)) {
    if (inspect->drain && !std::exchange(draining_, true)) {
      Log(Format("draining, as {} has asked", hello_.name.str()));
      sessions.AddDrainReason();
    }
    sessions.FinishDrainIfEmpty();
    Send(sessions.Summarize());
    return {};
  }
  const auto* next = std::get_if<wire::NextClient>(&message);
  if (next == nullptr) return UnexpectedMessage();
  const auto found = sessions.sessions().upper_bound(next->after_serial);
  if (found == sessions.sessions().end()) {
    Send(wire::ClientEntry{});
    return {};
  }
  const ClientSession& session = found->second;
  Send(wire::ClientEntry{session.serial, session.used_bytes(), session.connected(), session.stuck,
                         wire::Name(session.name)});
  Send(session.stated_owner);
  return {};
}

}  // namespace farheap::memserver
