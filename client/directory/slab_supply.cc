#include "client/directory/slab_supply.h"

#include <algorithm>

#include "client/directory/reservation.h"
#include "common/base/less.h"

namespace farheap::client {
namespace {

// How long new pages wait for a server before they are kept on this host instead.
constexpr Duration kWaitForResumption = std::chrono::seconds(1);
constexpr Duration kWaitForAnswer = std::chrono::seconds(3);

size_t Expected(const RemoteServer& server) {
  return (server.accepting() ? server.spare_slabs() : 0) + (server.lending() ? server.asked_slabs() : 0);
}

}  // namespace

SlabSupply::SlabSupply(const ServerList& servers, const StoreSettings& settings, uint64_t seed)
    : servers_(servers),
      redundancy_(settings.redundancy),
      can_spill_(!settings.spill_dir.empty()),
      placement_(seed) {}

size_t SlabSupply::Width() const {
  const size_t lending = std::ranges::count_if(servers_, &RemoteServer::lending);
  return std::clamp(lending, redundancy_.data, redundancy_.pieces());
}

std::vector<Extent::Piece> SlabSupply::TakeSet() {
  std::vector<RemoteServer*> ready;
  for (const auto& server : servers_) {
    if (server->accepting() && server->spare_slabs() > 0) ready.push_back(server.get());
  }
  const size_t width = Width();
  if (ready.size() < width) return {};
  // Any other choice could leave slabs that make no set, since they are on too few servers.
  std::sort(ready.begin(), ready.end(),
            [](RemoteServer* a, RemoteServer* b) { return Expected(*a) > Expected(*b); });
  ready.resize(width);
  // Reads go to the first pieces, so no server should always have those.
  placement_.Shuffle(ready);
  std::vector<Extent::Piece> pieces(redundancy_.pieces());
  for (size_t i = 0; i < width; ++i) pieces[i] = {ready[i], ready[i]->TakeSpare()};
  return pieces;
}

// Any other choice could leave the reserved room on too few servers to make a set.
std::vector<size_t> SlabSupply::MostReserved(std::span<const Placement::FreeSpace> room, size_t count) const {
  const auto left = [&](size_t i) {
    return Less(Reservation::UnusedOn(*servers_[i]), Expected(*servers_[i]));
  };
  std::vector<size_t> chosen;
  for (size_t i = 0; i < room.size(); ++i) {
    if (room[i].free_bytes > 0 && left(i) > 0) chosen.push_back(i);
  }
  std::ranges::sort(chosen, std::greater(), left);
  chosen.resize(std::min(chosen.size(), count));
  return chosen;
}

bool SlabSupply::AskForSet(size_t set, size_t width, Time now) {
  size_t usable = 0;
  size_t quick = 0;
  std::vector<Placement::FreeSpace> room(servers_.size());
  for (size_t i = 0; i < servers_.size(); ++i) {
    const RemoteServer& server = *servers_[i];
    usable += std::min(Expected(server), set);
    if (Expected(server) < set && server.lending() && now >= server.ask_after()) {
      room[i] = {server.FreeBytes(), server.capacity_bytes(), server.granted_slabs() + server.asked_slabs()};
    }
    if (room[i].free_bytes > 0 && !server.deprioritized()) ++quick;
  }
  if (usable >= set * width) return true;
  const size_t lacking = set * width - usable;
  for (size_t i = 0; i < servers_.size() && quick >= lacking; ++i) {
    if (servers_[i]->deprioritized()) room[i] = {};
  }
  const bool single = redundancy_.pieces() == 1;
  std::vector<size_t> chosen = MostReserved(room, lacking);
  if (chosen.size() < lacking)
    chosen = single ? placement_.ChooseOne(room) : placement_.Choose(room, lacking);
  if (chosen.size() < lacking) return false;
  // A short break is no reason to depend on one more server.
  const auto back_soon = [now](const auto& server) {
    return server->state() == RemoteServer::State::kReconnecting &&
           now < server->troubled_since() + kWaitForResumption;
  };
  if (single && room[chosen[0]].held_slabs == 0 && std::ranges::any_of(servers_, back_soon)) return false;
  for (const size_t i : chosen) servers_[i]->AskForSlab();
  return true;
}

SlabSupply::Outlook SlabSupply::Ask(size_t sets, Time now) {
  const size_t width = Width();
  size_t asked = 0;
  while (asked < sets && AskForSet(asked + 1, width, now)) ++asked;
  if (asked > 0) return {.granting = true};

  Outlook outlook;
  const auto review_by = [&](Time time) {
    if (time > now) outlook.review_at = std::min(outlook.review_at, time);
    return time > now;
  };
  const size_t accepting = std::ranges::count_if(servers_, &RemoteServer::accepting);
  for (const auto& server : servers_) {
    if (server->state() == RemoteServer::State::kReconnecting) {
      // If nothing can be written without it, it gets its whole patience.
      outlook.may_recover |= (accepting < redundancy_.data && !can_spill_) ||
                             review_by(server->troubled_since() + kWaitForResumption);
    } else if (server->lending()) {
      review_by(server->ask_after());
    } else if (server->accepting()) {
      outlook.may_recover |= review_by(server->troubled_since() + kWaitForAnswer);
    }
  }
  return outlook;
}

uint64_t SlabSupply::SetsLeft() const {
  std::vector<uint64_t> slabs;
  uint64_t total = 0;
  for (const auto& server : servers_) {
    slabs.push_back(server->FreeBytes() / fabric::kSlabBytes + Expected(*server));
    total += slabs.back();
  }
  // A server with more than its share can give only one slab to each set, so the others set the limit.
  std::sort(slabs.rbegin(), slabs.rend());
  size_t width = Width();
  for (size_t i = 0; i < slabs.size() && slabs[i] > total / width; ++i, --width) total -= slabs[i];
  return total / width;
}

}  // namespace farheap::client
