#include "filesystem/volume/volume.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "client/server_report.h"
#include "common/base/format.h"
#include "common/base/log.h"

namespace farheap::fs {
namespace {

// The default of tmpfs: a node for every second page of RAM.
uint64_t MostNodes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) / 2; }

}  // namespace

Volume::Volume(Store& store, const MountSettings& settings)
    : store_(store),
      settings_(settings),
      keeps_access_times_(std::ranges::count(settings.kernel_options, "noatime") == 0),
      account_(store, settings),
      reads_(store),
      changes_(account_, reads_),
      tree_({.mode = S_IFDIR | settings.mode.value_or(0700), .uid = settings.owner, .gid = settings.group},
            MostNodes(), [this](File& file) { account_.Erase(file, kAllBytes); }) {}

void Volume::Accessed(Node& node) const {
  if (keeps_access_times_ && (settings_.directory_access_times || !node.is_directory())) NoteAccess(node);
}

bool Volume::Poll() {
  std::array<Arrival, 16> arrivals;
  const size_t count = store_.Poll(arrivals);
  if (store_.LossReason() && !std::exchange(reported_loss_, true)) {
    Log(Format("files in {} have lost data, which reads as EIO: {}", settings_.directory,
               store_.LossReason()->message));
  }
  for (size_t i = 0; i < count; ++i) reads_.Receive(arrivals[i]);
  reads_.Resume();
  return changes_.Resume() || count > 0;
}

std::optional<Duration> Volume::PrepareToSleep() {
  const std::optional<Duration> limit = store_.PrepareToSleep();
  if (changes_.idle()) return limit;
  // The store does not wake us when a wait for room times out, or for events that a change has consumed.
  constexpr Duration kLookAgain = std::chrono::milliseconds(10);
  return std::min(limit.value_or(kLookAgain), kLookAgain);
}

struct statvfs Volume::Usage() const {
  struct statvfs usage{};
  usage.f_bsize = usage.f_frsize = kPageSize;
  usage.f_bfree = usage.f_bavail = account_.FreePages();
  usage.f_blocks = account_.used_pages() + usage.f_bfree;
  usage.f_files = tree_.most_nodes();
  usage.f_ffree = tree_.FreeNodes();
  usage.f_namemax = Tree::kLongestName;
  return usage;
}

Json Volume::Report() const {
  const StoreCounters counters = store_.Counters();
  Json report = Json::Object();
  report.Set("kind", "mount").Set("mount_point", settings_.directory).Set("pid", getpid());
  report.Set("files", tree_.files()).Set("used_bytes", account_.used_pages() * kPageSize);
  report.Set("free_bytes", account_.FreePages() * kPageSize).Set("remote_bytes", counters.remote_bytes);
  report.Set("spilled_bytes", counters.spilled_bytes).Set("pages_fetched", reads_.pages_fetched());
  report.Set("pages_written", account_.pages_written()).Set("pages_degraded", counters.pages_degraded);
  report.Set("loss", store_.LossReason() ? Json(store_.LossReason()->message) : Json());
  return report.Set("servers", ServersJson(store_.Servers()));
}

}  // namespace farheap::fs
