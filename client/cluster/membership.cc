#include "client/cluster/membership.h"

#include <algorithm>

namespace farheap::client {

void Membership::Add(const fabric::Url& url) {
  names_.push_back({.url = url});
  if (url.scheme == fabric::Scheme::kShm) names_.back().addresses = {url};
  changed_ = true;
}

Status Membership::Watch(const fabric::EtcdSettings& etcd) {
  const Result<std::vector<fabric::Url>> first = fabric::ListServers(etcd);
  if (!first && (first.error().code == EINVAL || first.error().code == EACCES)) return first.error();
  if (!first) etcd_failure_ = first.error();
  registered_ = first.value_or({});
  changed_ = true;
  auto watch = fabric::WatchServers(etcd, first ? std::optional(*first) : std::nullopt,
                                    [this, completions = completions_](std::vector<fabric::Url> servers) {
                                      completions->Post([this, servers = std::move(servers)] {
                                        registered_ = servers;
                                        etcd_failure_.reset();
                                        changed_ = true;
                                      });
                                    });
  if (!watch) return watch.error();
  watch_ = std::move(*watch);
  return {};
}

void Membership::Tick(Time now) {
  if (now < resolve_at_) return;
  resolve_at_ = now + resolve_interval_;
  for (size_t i = 0; i < names_.size(); ++i) {
    if (!names_[i].literal() && !names_[i].resolving) Resolve(i);
  }
}

Time Membership::deadline() const {
  return std::ranges::all_of(names_, &Name::literal) ? Time::max() : resolve_at_;
}

void Membership::Resolve(size_t index) {
  const Status started =
      RunDetached(completions_, [this, index, url = names_[index].url]() -> TaskQueue::Task {
        return [this, index, addresses = fabric::Resolve(url)] {
          Name& name = names_[index];
          name.resolving = false;
          name.failure = addresses ? std::nullopt : std::optional(addresses.error());
          if (!addresses || name.addresses == *addresses) return;
          name.addresses = *addresses;
          changed_ = true;
        };
      });
  names_[index].resolving = static_cast<bool>(started);
  if (!started) names_[index].failure = started.error();
}

}  // namespace farheap::client
