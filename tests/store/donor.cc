#include "tests/store/donor.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "tests/store/page_pattern.h"

namespace farheap::testing {
namespace {

// The parts of a process's memory that could be slabs. A sanitizer's shadow is far larger.
std::vector<std::pair<uint64_t, uint64_t>> SlabRanges(pid_t pid) {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  std::ifstream maps("/proc/" + std::to_string(pid) + "/maps");
  for (std::string line; std::getline(maps, line);) {
    uint64_t start = 0;
    uint64_t end = 0;
    char writable = 0;
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " r%c", &start, &end, &writable);
    if (writable == 'w' && (start | end) % fabric::kSlabBytes == 0 && end - start <= 128 * kMiB) {
      ranges.emplace_back(start, end);
    }
  }
  return ranges;
}

}  // namespace

std::string MemserverPath() {
  return access("memserver/memserver", X_OK) == 0 ? "memserver/memserver" : "bazel-bin/memserver/memserver";
}

std::vector<std::string> Transports() {
  if (std::getenv("FARHEAP_TEST_VM") != nullptr) return {"rdma"};
  if (std::getenv("FARHEAP_TEST_RDMA_ADDRESS") != nullptr) return {"shm", "tcp", "rdma"};
  return {"shm", "tcp"};
}

void RequireMemlock() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (geteuid() == 0 || limit.rlim_max == RLIM_INFINITY) return;
  std::puts("this user may not pin memory for a memserver (ulimit -l)");
  std::fflush(stdout);
  _exit(77);
}

Donor::Donor(std::string transport, size_t capacity_mib, std::vector<std::string> flags)
    : transport_(std::move(transport)), flags_(std::move(flags)) {
  RequireMemlock();
  flags_.push_back("--capacity=" + std::to_string(capacity_mib) + "M");
  if (transport_ == "tcp") proxy_.emplace();
  if (transport_ == "shm") url_ = "shm://" + scratch_.path() + "/socket";
  if (transport_ == "rdma") {
    url_ = std::string("rdma://") + std::getenv("FARHEAP_TEST_RDMA_ADDRESS") + ":0";
    flags_.emplace_back("--insecure");
  }
  Restart();
}

void Donor::Kill() {
  if (proxy_) proxy_->Target(0);
  process_.reset();
  Unfill();
}

void Donor::Restart() {
  Kill();
  std::vector<std::string> command = {MemserverPath(), "--listen", proxy_ ? "tcp://127.0.0.1:0" : url_};
  command.insert(command.end(), flags_.begin(), flags_.end());
  const std::string line = process_.emplace(command).ReadLine();
  const auto listening = fabric::ParseUrl(line.substr(line.rfind(' ') + 1));
  if (!listening) throw std::runtime_error("memserver did not start on " + command[2]);
  direct_ = *listening;
  url_ = proxy_ ? "tcp://127.0.0.1:" + std::to_string(proxy_->port()) : direct_.ToString();
  if (proxy_) proxy_->Target(direct_.port);
}

fabric::ServerStatus Donor::Status() const {
  const auto status = fabric::QueryStatus(direct_, {});
  if (!status) throw std::runtime_error(status.error().message);
  return *status;
}

void Donor::Fill() {
  auto connection = fabric::Connect(direct_, {}, filler_buffer_);
  if (!connection) throw std::runtime_error(connection.error().message);
  filler_ = std::move(*connection);
  fabric::Completion answer{.kind = fabric::Completion::Kind::kGranted};
  while (answer.kind == fabric::Completion::Kind::kGranted) {
    filler_->Grant(0);
    for (size_t answers = 0; answers == 0; usleep(200)) {
      const auto polled = filler_->Poll({&answer, 1});
      if (!polled) throw std::runtime_error(polled.error().message);
      answers = *polled;
    }
  }
}

size_t Donor::FlipBits(size_t most) {
  const Fd memory(open(("/proc/" + std::to_string(process_->pid()) + "/mem").c_str(), O_RDWR | O_CLOEXEC));
  size_t flipped = 0;
  for (const auto& [start, end] : SlabRanges(process_->pid())) {
    // An odd number of pages apart, so that the flips fall all over the slabs.
    for (uint64_t at = start; at < end && flipped < most; at += 7 * kPageSize) {
      std::array<uint64_t, 2> words{};
      const auto offset = static_cast<off_t>(at);
      if (pread(memory.get(), words.data(), sizeof words, offset) != sizeof words || words[0] != kLineMark)
        continue;
      words[1] ^= uint64_t{1} << flipped % 64;
      if (pwrite(memory.get(), words.data(), sizeof words, offset) == sizeof words) ++flipped;
    }
  }
  return flipped;
}

Donors::Donors(const std::string& transport, size_t count, size_t capacity_mib,
               const std::vector<std::string>& flags) {
  for (size_t i = 0; i < count; ++i) emplace_back(transport, capacity_mib, flags);
}

StoreSettings Donors::Settings(std::string_view redundancy) const {
  StoreSettings settings{.redundancy = *Redundancy::Parse(redundancy)};
  for (const Donor& donor : *this) settings.servers.push_back(donor.url());
  return settings;
}

uint64_t Donors::UsedBytes() const {
  uint64_t used = 0;
  for (const Donor& donor : *this) used += donor.Status().used_bytes;
  return used;
}

}  // namespace farheap::testing
