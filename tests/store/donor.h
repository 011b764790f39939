#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/settings.h"
#include "fabric/connection.h"
#include "tests/store/proxy.h"
#include "tests/support/memserver.h"
#include "tests/support/scratch_directory.h"

namespace farheap::testing {

// "shm" and "tcp", and "rdma" if FARHEAP_TEST_RDMA_ADDRESS is set. In the test VM, only "rdma".
std::vector<std::string> Transports();

// A memserver is undumpable, so only root can reach its memory. Otherwise this says that `what` is skipped.
bool MayFlipBits(std::string_view what);

// A real memserver that keeps its URL through restarts. Over TCP, clients reach it through a proxy.
class Donor {
 public:
  Donor(const std::string& transport, size_t capacity_mib, std::vector<std::string> flags = {});

  const std::string& url() const { return url_; }
  Process& process() { return *process_; }
  Proxy& proxy() { return *proxy_; }

  // Gives it a second address, over TCP through a proxy of its own. This restarts it.
  void AddSecondPath();
  const std::vector<std::string>& urls() const { return urls_; }
  // The proxy behind one of those, or null.
  Proxy* ProxyOf(const std::string& url);

  void Kill();
  void Restart();
  fabric::ServerStatus Status() const { return process_->Query(); }
  // Takes all the room that is left, until Unfill.
  void Fill();
  void Unfill() { filler_.reset(); }
  // Flips a bit in its memory in up to `most` pieces of a CheckedStore's pages, and returns in how many.
  size_t FlipBits(size_t most, bool only_plain = false);

 private:
  std::vector<std::string> flags_;
  std::optional<Proxy> proxy_;
  std::optional<Proxy> second_path_;
  std::optional<Memserver> process_;
  std::vector<std::string> urls_;
  std::string url_;
  fabric::Url direct_;
  std::vector<std::byte> filler_buffer_{kPageSize};
  std::unique_ptr<fabric::Connection> filler_;
};

// Several donors alike.
class Donors : public std::deque<Donor> {
 public:
  Donors(const std::string& transport, size_t count, size_t capacity_mib,
         const std::vector<std::string>& flags = {});

  StoreSettings Settings(std::string_view redundancy = "none") const;
  uint64_t UsedBytes() const;
};

}  // namespace farheap::testing
