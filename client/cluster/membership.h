#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "common/os/worker.h"
#include "fabric/discovery/membership.h"

namespace farheap::client {

// The addresses where servers should be: those of the names given, resolved again from time to time, and
// those that etcd lists. While DNS or etcd is down, the last answer stands.
class Membership {
 public:
  // One --server.
  struct Name {
    fabric::Url url;
    std::vector<fabric::Url> addresses;
    std::optional<Error> failure;  // Of the last attempt to resolve it.
    bool resolving = false;

    bool literal() const { return addresses.size() == 1 && addresses[0] == url; }
  };

  Membership(std::shared_ptr<TaskQueue> completions, Duration resolve_interval)
      : completions_(std::move(completions)), resolve_interval_(resolve_interval) {}

  void Add(const fabric::Url& url);
  // Blocks until etcd has answered once, or has not. Fails only if the settings or the login are wrong.
  Status Watch(const fabric::EtcdSettings& etcd);
  // Why etcd did not answer at first, until it does.
  const std::optional<Error>& etcd_failure() const { return etcd_failure_; }

  const std::vector<Name>& names() const { return names_; }
  const std::vector<fabric::Url>& registered() const { return registered_; }
  // True once after each change to either.
  bool TakeChange() { return std::exchange(changed_, false); }

  void Tick(Time now);
  // When Tick next has work.
  Time deadline() const;

 private:
  void Resolve(size_t index);

  const std::shared_ptr<TaskQueue> completions_;
  const Duration resolve_interval_;
  std::vector<Name> names_;
  std::vector<fabric::Url> registered_;
  std::unique_ptr<fabric::EtcdTask> watch_;
  std::optional<Error> etcd_failure_;
  Time resolve_at_;
  bool changed_ = false;
};

}  // namespace farheap::client
