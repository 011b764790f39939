#include "tests/store/donor.h"

#include <fcntl.h>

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

std::vector<std::string> Transports() {
  std::vector<std::string> names;
  for (const fabric::Scheme scheme : SchemesUnderTest()) {
    const std::string url = fabric::Url{scheme}.ToString();
    names.push_back(url.substr(0, url.find(':')));
  }
  return names;
}

Donor::Donor(const std::string& transport, size_t capacity_mib, std::vector<std::string> flags)
    : flags_(std::move(flags)) {
  flags_.push_back("--capacity=" + std::to_string(capacity_mib) + "M");
  if (transport == "tcp") {
    proxy_.emplace();
    url_ = "tcp://127.0.0.1:" + std::to_string(proxy_->port());
    Restart();
  } else {
    direct_ =
        process_.emplace(transport == "shm" ? fabric::Scheme::kShm : fabric::Scheme::kRdma, flags_).url();
    url_ = direct_.ToString();
  }
  urls_ = {url_};
}

void Donor::AddSecondPath() {
  urls_.push_back("tcp://127.0.0.1:" + std::to_string(second_path_.emplace().port()));
  flags_.emplace_back("--listen=tcp://127.0.0.1:0");
  Restart();
}

Proxy* Donor::ProxyOf(const std::string& url) {
  std::optional<Proxy>& proxy = url == url_ ? proxy_ : second_path_;
  return proxy ? &*proxy : nullptr;
}

void Donor::Kill() {
  if (proxy_) proxy_->Target(0);
  if (second_path_) second_path_->Target(0);
  process_.reset();
  Unfill();
}

void Donor::Restart() {
  Kill();
  direct_ =
      (proxy_ ? process_.emplace(fabric::Scheme::kTcp, flags_) : process_.emplace(direct_, flags_)).url();
  if (proxy_) proxy_->Target(direct_.port);
  if (!second_path_) return;
  // Its listeners' lines come in one write.
  const std::string output = process_->Output();
  second_path_->Target(std::stoi(output.substr(output.find(':', output.rfind("on tcp://") + 9) + 1)));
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

bool MayFlipBits(std::string_view what) {
  if (geteuid() != 0)
    std::printf("SKIP %s: only root can change a memserver's memory\n", std::string(what).c_str());
  return geteuid() == 0;
}

size_t Donor::FlipBits(size_t most, bool only_plain) {
  const Fd memory(open(("/proc/" + std::to_string(process_->pid()) + "/mem").c_str(), O_RDWR | O_CLOEXEC));
  size_t flipped = 0;
  for (const auto& [start, end] : SlabRanges(process_->pid())) {
    // An odd number of pages apart, so that the flips fall all over the slabs.
    for (uint64_t at = start; at < end && flipped < most; at += 7 * kPageSize) {
      std::array<uint64_t, 2> words{};
      const auto offset = static_cast<off_t>(at);
      if (pread(memory.get(), words.data(), sizeof words, offset) != sizeof words ||
          (only_plain ? words[0] != kLineMark : words[0] == 0))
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
  StoreSettings settings{.redundancy = *Redundancy::Parse(redundancy), .no_encrypt = true};
  for (const Donor& donor : *this)
    settings.servers.insert(settings.servers.end(), donor.urls().begin(), donor.urls().end());
  return settings;
}

uint64_t Donors::UsedBytes() const {
  uint64_t used = 0;
  for (const Donor& donor : *this) used += donor.Status().used_bytes;
  return used;
}

}  // namespace farheap::testing
