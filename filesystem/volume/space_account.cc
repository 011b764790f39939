#include "filesystem/volume/space_account.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <utility>

#include "common/base/format.h"
#include "common/base/log.h"
#include "fabric/connection.h"

namespace farheap::fs {
namespace {

// Servers need a moment before they can lend memory that was just released.
constexpr Duration kGrace = std::chrono::milliseconds(500);
constexpr Duration kSurveyInterval = std::chrono::milliseconds(100);
// An overwrite frees the place that it needs, unless that is on a lost server or is being read. This
// bounds what such pages cost while they wait here.
constexpr uint64_t kMostHeldBytes = 8 * kMiB;
// Counting the free room is too slow to do for every page.
constexpr uint64_t kPagesBetweenCounts = 256;

}  // namespace

SpaceAccount::SpaceAccount(Store& store, const MountSettings& settings)
    : store_(store),
      has_size_(settings.size_bytes),
      most_pages_(settings.size_bytes.value_or(0) / kPageSize),
      patience_(settings.store.patience.value_or(fabric::kDefaultGrace)),
      spill_dir_(open(settings.store.spill_dir.c_str(), O_PATH | O_CLOEXEC)) {
  MostPages();
}

SpaceAccount::Verdict SpaceAccount::Admit(FilePage old) {
  if (!old.used() && AtLimit()) {
    return Refuse(has_size_ ? "it has reached its --size; delete files"
                            : "it has half of the servers' room; delete files, or mount it with a --size");
  }
  if (store_.write_credits() == 0) store_.Poll({});
  if (!old.used() && OnlyReservedLeft()) {
    if (WorthWaiting(only_reserved_since_)) return Verdict::kWait;
    return Refuse("fallocate has set aside all the room that is left; delete files, or add a server");
  }
  if (store_.write_credits() > 0) {
    full_since_.reset();
    stranded_bytes_ = 0;
    return Verdict::kGo;
  }
  if (!store_.Full()) return Verdict::kWait;
  if (old.stored() && store_.Counters().held_bytes < kMostHeldBytes) return Verdict::kGo;
  if (WorthWaiting(full_since_)) return Verdict::kWait;
  if (old.stored() && store_.Counters().held_bytes < kMostHeldBytes + stranded_bytes_) return Verdict::kGo;
  return Refuse("no server has room; delete files, add a server, or give --spill-dir");
}

bool SpaceAccount::OnlyReservedLeft() {
  if (reserved_ > 0 && unreserved_ == 0) unreserved_ = std::min(FreePages(), kPagesBetweenCounts);
  if (reserved_ > 0 && unreserved_ == 0) return true;
  only_reserved_since_.reset();
  return false;
}

bool SpaceAccount::WorthWaiting(std::optional<Time>& since) {
  const Time now = Clock::now();
  if (!since) since = now;
  if (now - surveyed_at_ >= kSurveyInterval) Survey(now);
  return now - *since < kGrace || server_reconnects_ || (now - *since < patience_ && server_may_return_);
}

void SpaceAccount::Survey(Time now) {
  surveyed_at_ = now;
  server_may_return_ = server_reconnects_ = false;
  uint64_t draining_bytes = 0;
  for (const ServerReport& server : store_.Servers()) {
    if (server.state == "reconnecting") server_reconnects_ = true;
    if (server.state == "unresponsive") server_may_return_ = true;
    if (server.state == "draining") draining_bytes += server.stored_bytes;
  }
  if (draining_bytes == 0) return;
  // A drain whose pages have nowhere to go usually gives up, and the server lends again.
  server_may_return_ = true;
  stranded_bytes_ = std::max(stranded_bytes_, store_.Counters().held_bytes + draining_bytes);
}

SpaceAccount::Verdict SpaceAccount::Refuse(std::string_view reason) {
  if (!std::exchange(warned_, true)) Log(Format("writes to the mount fail with ENOSPC: {}", reason));
  return Verdict::kFull;
}

void SpaceAccount::Write(File& file, uint64_t number, PageBytes bytes) {
  Mark(file, number, FilePage(store_.Put(bytes)));
  ++written_;
}

void SpaceAccount::Mark(File& file, uint64_t number, FilePage page) {
  used_ += page.used();
  reserved_ += page == FilePage::Reserved();
  const FilePage old = file.pages.Exchange(number, page);
  if (page == FilePage::Reserved()) unreserved_ = 0;
  if (page.used() && !old.used() && unreserved_ > 0) --unreserved_;
  Drop(old);
}

void SpaceAccount::Erase(File& file, Range<uint64_t> numbers) {
  file.pages.Erase(numbers, [this](FilePage page) {
    if (page.stored()) full_since_.reset();
    if (page.used()) only_reserved_since_.reset();
    Drop(page);
  });
}

void SpaceAccount::Drop(FilePage page) {
  used_ -= page.used();
  reserved_ -= page == FilePage::Reserved();
  if (page.stored()) store_.Release(page.slot());
}

uint64_t SpaceAccount::Room() const {
  uint64_t free = store_.FreePages();
  struct statvfs disk{};
  if (spill_dir_ && fstatvfs(spill_dir_.get(), &disk) == 0) free += disk.f_bavail * disk.f_frsize / kPageSize;
  return free;
}

uint64_t SpaceAccount::MostPages() const {
  if (!has_size_) most_pages_ = std::max(most_pages_, (store_.Counters().pages + Room()) / 2);
  return most_pages_;
}

uint64_t SpaceAccount::FreePages() const {
  const uint64_t free = Room();
  return std::min(free - std::min(free, reserved_), MostPages() - used_);
}

}  // namespace farheap::fs
