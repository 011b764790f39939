#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "fabric/session/admin.h"
#include "fabric/url.h"
#include "tests/support/process.h"

namespace farheap::testing {

// The memserver under test, in Bazel's runfiles or in the checkout.
std::string MemserverProgram();

// A memserver that is listening. If this user may not pin its memory, the test program ends as skipped.
class Memserver : public Process {
 public:
  // Of 16 MiB, unless `flags` say otherwise.
  explicit Memserver(const fabric::Url& listen, const std::vector<std::string>& flags = {});
  // On a free port, or a new socket.
  explicit Memserver(fabric::Scheme scheme, const std::vector<std::string>& flags = {});

  const fabric::Url& url() const { return url_; }
  fabric::ServerStatus Query(const fabric::ConnectOptions& options = {}) const;

 private:
  fabric::Url url_;
};

// shm and TCP, and RDMA if FARHEAP_TEST_RDMA_ADDRESS is set. In the VM, RDMA alone. Less `except`.
std::vector<fabric::Scheme> SchemesUnderTest(std::initializer_list<fabric::Scheme> except = {});

}  // namespace farheap::testing
