#include "memserver/sessions/session_table.h"

#include <algorithm>

#include "common/base/log.h"
#include "fabric/connection.h"

namespace farheap::memserver {

using fabric::kSlabBytes;

uint64_t ClientSession::used_bytes() const { return slabs.size() * kSlabBytes; }

SessionTable::SessionTable(std::unique_ptr<SlabPool> pool, uint64_t quota_bytes, Duration grace)
    : pool_(std::move(pool)), quota_bytes_(quota_bytes - quota_bytes % kSlabBytes), grace_(grace) {}

ClientSession* SessionTable::Open(const wire::Hello& hello) {
  if (sessions_.size() >= kMaxSessions || !serials_.emplace(hello.session, last_serial_ + 1).second)
    return nullptr;
  ClientSession& session = sessions_[++last_serial_];
  session.serial = last_serial_;
  session.owner = hello.session;
  session.name = wire::FromName(hello.name);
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
  serials_.erase(session.owner);
  sessions_.erase(serial);
}

std::shared_ptr<Slab> SessionTable::Grant(ClientSession& session, uint32_t id, SlabPool::Use use) {
  if (CapacityFor(&session).free_bytes > 0) {
    const Result<std::shared_ptr<Slab>> slab = pool_->Lend(use);
    const bool failed_before = std::exchange(lending_fails_, !slab);
    if (slab) {
      ++counters_.grants;
      session.slabs[id] = {*slab, session.epoch};
      return *slab;
    }
    if (!failed_before) Log(slab.error().message);
  }
  ++counters_.refusals;
  return nullptr;
}

wire::Capacity SessionTable::CapacityFor(const ClientSession* session) const {
  uint64_t free_bytes = draining() ? 0 : pool_->capacity_bytes() - pool_->used_bytes();
  if (session != nullptr && quota_bytes_ > 0)
    free_bytes = std::min(free_bytes, quota_bytes_ - session->used_bytes());
  return {pool_->capacity_bytes(), free_bytes, draining()};
}

void SessionTable::FinishDrainIfEmpty() {
  if (drained_ || !draining() || pool_->used_bytes() > 0) return;
  drained_ = true;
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
