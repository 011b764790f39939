#include "tests/support/memserver.h"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "tests/support/scratch_directory.h"

namespace farheap::testing {
namespace {

using fabric::Scheme;
using fabric::Url;

constexpr std::string_view kListening = "listening on ";

Url FreshUrl(Scheme scheme) {
  static const ScratchDirectory sockets;
  static int count = 0;
  if (scheme == Scheme::kShm) return {.scheme = scheme, .path = sockets.Path(std::to_string(++count))};
  return {scheme, scheme == Scheme::kRdma ? std::getenv("FARHEAP_TEST_RDMA_ADDRESS") : "127.0.0.1", 0};
}

std::vector<std::string> MemserverCommand(const Url& listen, const std::vector<std::string>& flags) {
  std::vector<std::string> command{MemserverProgram(), "--listen", listen.ToString(), "--capacity", "16M"};
  command.insert(command.end(), flags.begin(), flags.end());
  if (std::find(flags.begin(), flags.end(), "--key-file") == flags.end()) command.emplace_back("--insecure");
  return command;
}

}  // namespace

std::string MemserverProgram() {
  return access("memserver/memserver", X_OK) == 0 ? "memserver/memserver" : "bazel-bin/memserver/memserver";
}

Memserver::Memserver(Scheme scheme, const std::vector<std::string>& flags)
    : Memserver(FreshUrl(scheme), flags) {}

Memserver::Memserver(const Url& listen, const std::vector<std::string>& flags)
    : Process(MemserverCommand(listen, flags)) {
  const bool listening = WaitForOutput(std::string(kListening));
  const std::string output = Output();
  if (output.find("RLIMIT_MEMLOCK") != std::string::npos) {
    std::printf("this user may not pin enough memory: raise 'ulimit -l' to 262144\n");
    std::exit(77);
  }
  if (!listening) throw std::runtime_error("memserver did not start: " + output);
  const size_t start = output.find(kListening) + kListening.size();
  url_ = *fabric::ParseUrl(output.substr(start, output.find('\n', start) - start));
}

fabric::ServerStatus Memserver::Query(const fabric::ConnectOptions& options) const {
  fabric::ConnectOptions patient = options;
  patient.timeout = std::chrono::minutes(1);
  const Result<fabric::ServerStatus> status = QueryStatus(url_, patient);
  if (!status) throw std::runtime_error(status.error().message);
  return *status;
}

std::vector<Scheme> SchemesUnderTest(std::initializer_list<Scheme> except) {
  std::vector<Scheme> schemes;
  if (std::getenv("FARHEAP_TEST_VM") == nullptr) schemes = {Scheme::kShm, Scheme::kTcp};
  if (std::getenv("FARHEAP_TEST_RDMA_ADDRESS") != nullptr) schemes.push_back(Scheme::kRdma);
  for (const Scheme scheme : except) std::erase(schemes, scheme);
  return schemes;
}

}  // namespace farheap::testing
