#include "memserver/sessions/session_table.h"

#include <algorithm>

#include "common/base/format.h"
#include "common/base/less.h"
#include "common/base/log.h"
#include "fabric/connection.h"

namespace farheap::memserver {

using fabric::kSlabBytes;

std::string ClientSession::Describe() const {
  if (stated_owner.pid == 0) return name;
  return Format("{} ({} of {} on {})", name, stated_owner.program.str(), stated_owner.user.str(),
                stated_owner.host.str());
}

SessionTable::SessionTable(std::unique_ptr<SlabPool> pool, uint64_t quota_bytes, Duration grace)
    : pool_(std::move(pool)), quota_bytes_(quota_bytes - quota_bytes % kSlabBytes), grace_(grace) {}

ClientSession* SessionTable::Open(const wire::Hello& hello) {
  if (sessions_.size() >= kMaxSessions || !serials_.emplace(hello.session, last_serial_ + 1).second)
    return nullptr;
  ClientSession& session = sessions_.try_emplace(++last_serial_, *pool_).first->second;
  session.serial = last_serial_;
  session.owner = hello.session;
  session.name = hello.name.str();
  return &session;
}

ClientSession* SessionTable::Find(const wire::PublicKey& owner) {
  const auto found = serials_.find(owner);
  return found == serials_.end() ? nullptr : Find(found->second);
}

ClientSession* SessionTable::Find(uint64_t serial) {
  const auto found = sessions_.find(serial);
  return found == sessions_.end() ? nullptr : &found->second;
}

void SessionTable::End(const ClientSession& session) {
  const uint64_t serial = session.serial;
  reserved_bytes_.erase(serial);
  serials_.erase(session.owner);
  sessions_.erase(serial);
}

Result<const Slab*> SessionTable::Grant(ClientSession& session, uint32_t id, SlabPool::Use use) {
  const size_t room = CapacityFor(&session).free_bytes / kSlabBytes;
  if (room == 0) session.memory.DropEmptyBlocks();
  Result<const Slab*> slab = room > 0 ? LogFailure(session.memory.Grant(id, use, room)) : Error{"", ENOSPC};
  if (!slab) ++counters_.refusals;
  if (slab && *slab != nullptr) ++counters_.grants;
  return slab;
}

Result<const Slab*> SessionTable::Reopen(ClientSession& session, uint32_t id) {
  return LogFailure(session.memory.Open(id));
}

Result<const Slab*> SessionTable::LogFailure(Result<const Slab*> slab) {
  if (slab && *slab != nullptr) lending_fails_ = false;
  if (slab) return slab;
  if (!std::exchange(lending_fails_, true)) Log(slab.error().message);
  return Error{slab.error().message, EIO};
}

bool SessionTable::Reserve(ClientSession& session, uint64_t bytes) {
  if (bytes > session.used_bytes() + CapacityFor(&session).free_bytes) return false;
  reserved_bytes_[session.serial] = bytes;
  return true;
}

uint64_t SessionTable::PromisedBytes(const ClientSession* except) const {
  uint64_t promised = 0;
  for (const auto& [serial, bytes] : reserved_bytes_) {
    const ClientSession& session = sessions_.at(serial);
    if (&session != except) promised += Less(bytes, session.used_bytes() + session.memory.spare_bytes());
  }
  return promised;
}

wire::Capacity SessionTable::CapacityFor(const ClientSession* session) const {
  const uint64_t spare = session != nullptr ? session->memory.spare_bytes() : 0;
  uint64_t free_bytes = draining() ? 0 : Less(pool_->free_bytes(), PromisedBytes(session)) + spare;
  if (session != nullptr && quota_bytes_ > 0)
    free_bytes = std::min(free_bytes, quota_bytes_ - session->used_bytes());
  return {pool_->capacity_bytes(), free_bytes, draining()};
}

void SessionTable::FinishDrainIfEmpty() {
  if (drained_ || !draining() || pool_->used_bytes() > 0) return;
  drained_ = true;
  for (auto& [serial, session] : sessions_) session.memory.DropEmptyBlocks();
  pool_->Retire();
  Log("drained: no pages are left here, and the memory is given back");
}

wire::Summary SessionTable::Summarize() const {
  constexpr std::chrono::seconds kSecond(1);
  return {.capacity_bytes = pool_->capacity_bytes(),
          .used_bytes = pool_->used_bytes(),
          .quota_bytes = quota_bytes_,
          .grace_seconds = static_cast<uint64_t>(grace_ / kSecond),
          .uptime_seconds = static_cast<uint64_t>((Clock::now() - started_) / kSecond),
          .draining = draining()};
}

}  // namespace farheap::memserver
