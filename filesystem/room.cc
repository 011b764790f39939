#include "filesystem/room.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <utility>

#include "common/log.h"

namespace farheap::fs {
namespace {

// Memory that was just given back takes the servers a moment to lend again.
constexpr Duration kGrace = std::chrono::milliseconds(500);
constexpr Duration kSurveyInterval = std::chrono::milliseconds(100);
// An overwrite frees the place that it needs, unless that is on a lost server or is being read. This
// bounds what such pages cost while they wait here.
constexpr uint64_t kMostHeldBytes = 8 * kMiB;

}  // namespace

Room::Room(Store& store, const MountSettings& settings)
    : store_(store),
      most_pages_(settings.size_bytes.value_or(UINT64_MAX) / kPageSize),
      patience_(settings.store.patience),
      spill_dir_(open(settings.store.spill_dir.c_str(), O_PATH | O_CLOEXEC)) {}

Room::Verdict Room::Admit(Page old) {
  if (!old.used() && AtLimit()) return Refuse("it has reached its --size; delete files");
  if (store_.Room() == 0) store_.Poll({});
  if (store_.Room() > 0) {
    full_since_.reset();
    return Verdict::kGo;
  }
  if (!store_.Full()) return Verdict::kWait;
  if (old.stored() && store_.Counters().held_bytes < kMostHeldBytes) return Verdict::kGo;
  const Time now = Clock::now();
  if (!full_since_) full_since_ = now;
  const Duration waited = now - *full_since_;
  if (waited < kGrace || (waited < patience_ && ServerMayReturn(now))) return Verdict::kWait;
  return Refuse("no server has room; delete files, add a server, or give --spill-dir");
}

bool Room::ServerMayReturn(Time now) {
  if (now - surveyed_at_ < kSurveyInterval) return server_may_return_;
  surveyed_at_ = now;
  server_may_return_ = std::ranges::any_of(store_.Servers(), [](const ServerReport& server) {
    return server.state == "reconnecting" || server.state == "unresponsive";
  });
  return server_may_return_;
}

Room::Verdict Room::Refuse(std::string_view reason) {
  if (!std::exchange(warned_, true)) Log("writes to the mount fail with ENOSPC: " + std::string(reason));
  return Verdict::kFull;
}

void Room::Write(File& file, uint64_t number, PageBytes bytes) {
  Mark(file, number, Page(store_.Put(bytes)));
  ++written_;
}

void Room::Mark(File& file, uint64_t number, Page page) {
  used_ += page.used();
  reserved_ += page == Page::Reserved();
  Drop(file.pages.Exchange(number, page));
}

void Room::Erase(File& file, Range numbers) {
  file.pages.Erase(numbers, [this](Page page) {
    if (page.stored()) full_since_.reset();
    Drop(page);
  });
}

void Room::Drop(Page page) {
  used_ -= page.used();
  reserved_ -= page == Page::Reserved();
  if (page.stored()) store_.Release(page.slot());
}

uint64_t Room::FreePages() const {
  uint64_t free = store_.FreePages();
  struct statvfs disk {};
  if (spill_dir_ && fstatvfs(spill_dir_.get(), &disk) == 0) {
    free += disk.f_bavail * disk.f_frsize / kPageSize;
  }
  return std::min(free - std::min(free, reserved_), most_pages_ - used_);
}

}  // namespace farheap::fs
