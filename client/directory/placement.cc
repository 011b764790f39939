#include "client/directory/placement.h"

namespace farheap::client {

std::vector<size_t> Placement::Choose(std::span<const FreeSpace> servers, size_t count) {
  // Servers report these figures, so one of them must not be able to overflow the sum.
  constexpr uint64_t kMostBytes = uint64_t{1} << 46;
  std::vector<uint64_t> weights(servers.size());
  uint64_t total = 0;
  for (size_t i = 0; i < servers.size(); ++i)
    total += weights[i] = std::min(servers[i].free_bytes, kMostBytes);

  const auto draw = [&] {
    uint64_t point = random_() % total;
    size_t index = 0;
    while (point >= weights[index]) point -= weights[index++];
    return index;
  };
  const auto free_share = [&](size_t i) {
    return static_cast<double>(weights[i]) /
           static_cast<double>(std::max(servers[i].capacity_bytes, weights[i]));
  };
  std::vector<size_t> chosen;
  while (chosen.size() < count && total > 0) {
    const size_t first = draw();
    const size_t second = draw();
    chosen.push_back(free_share(second) > free_share(first) ? second : first);
    total -= weights[chosen.back()];
    weights[chosen.back()] = 0;
  }
  return chosen;
}

std::vector<size_t> Placement::ChooseOne(std::span<const FreeSpace> servers) {
  const auto held = [](const FreeSpace& server) { return server.free_bytes > 0 ? server.held_slabs : 0; };
  const auto most = std::ranges::max_element(servers, {}, held);
  if (most == servers.end() || held(*most) == 0) return Choose(servers, 1);
  return {static_cast<size_t>(most - servers.begin())};
}

}  // namespace farheap::client
