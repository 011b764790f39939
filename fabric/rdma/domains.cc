#include "fabric/rdma/domains.h"

#include <sodium.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace farheap::fabric {
namespace {

using Domains = std::map<ibv_context*, std::weak_ptr<ibv_pd>>;

struct KnownChain {
  Ticket last;
  Domains domains;
};

struct Known {
  std::mutex mutex;
  Domains own;
  std::map<wire::Nonce, KnownChain> chains;
};

// Never destroyed: a thread may still be connecting while the process exits.
Known& TheKnown() {
  static Known& known = *new Known;
  return known;
}

wire::Nonce Hash(const wire::Nonce& key, uint64_t label) {
  wire::Nonce hash;
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const uint8_t*>(&label), sizeof label,
                     key.data(), key.size());
  return hash;
}

wire::Nonce LinkBefore(wire::Nonce link, uint32_t steps) {
  for (; steps > 0; --steps) link = Hash(link, 0);
  return link;
}

bool Follows(const Ticket& ticket, const Ticket& last) {
  return ticket.number > last.number && ticket.number < TicketChain::kLength &&
         LinkBefore(ticket.link, ticket.number - last.number) == last.link;
}

Result<verbs::Domain> FindOrCreate(Domains& domains, ibv_context* device) {
  if (verbs::Domain known = domains[device].lock()) return known;
  Result<verbs::Domain> domain = verbs::CreateDomain(device);
  if (domain) domains[device] = *domain;
  return domain;
}

}  // namespace

Ticket TicketChain::Next() {
  const uint64_t taken = taken_++;
  const uint64_t chain = taken / kLength;
  const auto number = static_cast<uint32_t>(taken % kLength);
  return {Hash(secret_, 2 * chain), LinkBefore(Hash(secret_, 2 * chain + 1), kLength - number), number};
}

Result<verbs::Domain> ServerDomain(ibv_context* device, const Ticket& ticket) {
  if (ticket.chain == wire::Nonce{}) return verbs::CreateDomain(device);
  Known& known = TheKnown();
  const std::lock_guard lock(known.mutex);
  std::erase_if(known.chains, [](const auto& chain) {
    return std::ranges::all_of(chain.second.domains, [](const auto& each) { return each.second.expired(); });
  });
  const auto [found, is_new] = known.chains.try_emplace(ticket.chain);
  KnownChain& chain = found->second;
  if (!is_new && !Follows(ticket, chain.last)) return verbs::CreateDomain(device);
  chain.last = ticket;
  return FindOrCreate(chain.domains, device);
}

Result<verbs::Domain> ClientDomain(ibv_context* device) {
  const std::lock_guard lock(TheKnown().mutex);
  return FindOrCreate(TheKnown().own, device);
}

}  // namespace farheap::fabric
