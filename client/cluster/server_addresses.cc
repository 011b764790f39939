// How a session moves between the addresses of its server.

#include <algorithm>

#include "client/cluster/server.h"

namespace farheap::client {
namespace {

using fabric::Scheme;

// A path that lets handshakes through and no pages must not keep drawing the session back.
constexpr Duration kBetweenMovesToRdma = std::chrono::minutes(1);
// The job waits while the server registers them. This is 8 GiB, or about a second.
constexpr size_t kMostSlabsToRegister = 4096;

}  // namespace

// Slabs that were granted over shm can be reached only by the mappings of that connection, and the reverse.
bool RemoteServer::IsAliasOf(const RemoteServer& holder) const {
  return state_ == State::kAlias && reported_.incarnation == holder.reported_.incarnation &&
         url_.scheme != Scheme::kShm && holder.url_.scheme != Scheme::kShm;
}

RemoteServer* RemoteServer::NextAlias() const {
  RemoteServer* next = nullptr;
  const auto rank = [](const RemoteServer& alias) {
    return std::pair(alias.left_at_, alias.url_.scheme != Scheme::kRdma);
  };
  for (const auto& other : context_.servers) {
    if (other->IsAliasOf(*this) && (next == nullptr || rank(*other) < rank(*next))) next = other.get();
  }
  return next;
}

void RemoteServer::SwapAddresses(RemoteServer& alias, Time now) {
  std::swap(url_, alias.url_);
  std::swap(name_, alias.name_);
  std::swap(listed, alias.listed);
  alias.left_at_ = now;
}

void RemoteServer::DrawSessionToRdma(Time now) {
  if (state_ != State::kAlias || url_.scheme != Scheme::kRdma) return;
  for (const auto& holder : context_.servers) {
    if (!holder->up() || !IsAliasOf(*holder) || holder->url_.scheme != Scheme::kTcp ||
        now < holder->move_after_ ||
        std::min(holder->granted_over_tcp_, holder->granted_slabs_) > kMostSlabsToRegister) {
      continue;
    }
    holder->move_after_ = now + kBetweenMovesToRdma;
    holder->connection_->Break();
    holder->Disconnect({"it is moving to RDMA", ECONNABORTED}, now);
    return holder->SwapAddresses(*this, Time());
  }
}

void RemoteServer::DoubtFailedAddresses() {
  for (const auto& other : context_.servers) {
    if (!other->IsAliasOf(*this) || other->left_at_ == Time()) continue;
    other->state_ = State::kAbsent;
    other->ever_up_ = false;
  }
}

}  // namespace farheap::client
