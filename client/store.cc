#include <algorithm>

#include "client/cluster/cluster.h"
#include "client/io/migrator.h"
#include "client/io/scrubber.h"
#include "client/open_store.h"
#include "common/base/check.h"
#include "common/base/less.h"
#include "common/base/log.h"
#include "common/os/mapping.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {
namespace client {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
// How often a store that is being spun on looks at its deadlines and its idle servers.
constexpr Duration kTick = std::chrono::milliseconds(1);

// A third of the buffers is for writes.
size_t WriteBufferBytes(const Mapping& buffers) { return RoundDownToPage(buffers.size() / 3); }

// The parts of a store whose creation can fail. They are made before any server is contacted.
struct Parts {
  ErasureCode code;
  Poller poller;
  std::shared_ptr<TaskQueue> completions;
  std::shared_ptr<Mapping> buffers;
  Mapping decoded;
  std::optional<PageCipher> cipher;
  std::unique_ptr<SpillFile> spill;
};

Result<Parts> MakeParts(const StoreSettings& settings) {
  auto completions = TaskQueue::Create();
  if (!completions) return completions.error();
  Result<Poller> poller = Poller::Create();
  if (!poller || !poller->Add((*completions)->fd()))
    return SystemError("cannot create an epoll set", errno, "raise 'ulimit -n'");
  Parts parts{ErasureCode(settings.redundancy), std::move(*poller), std::move(*completions)};
  auto buffers = MapForHugePages(-1, settings.buffer_bytes / kHugePageBytes * kHugePageBytes);
  if (!buffers) return buffers.error();
  parts.buffers = std::make_shared<Mapping>(std::move(*buffers));
  if (settings.redundancy.data > 1) {
    auto decoded = Mapping::Anonymous(parts.buffers->size() - WriteBufferBytes(*parts.buffers));
    if (!decoded) return decoded.error();
    parts.decoded = std::move(*decoded);
  }
  if (settings.Encrypts()) {
    auto cipher = PageCipher::Create();
    if (!cipher) return cipher.error();
    parts.cipher = std::move(*cipher);
  }
  if (!settings.spill_dir.empty()) {
    auto spill = SpillFile::Create(settings.spill_dir, *parts.completions);
    if (!spill) return spill.error();
    parts.spill = std::move(*spill);
  }
  return parts;
}

class ClusterStore final : public Store, private ServerEvents {
 public:
  ClusterStore(const StoreSettings& settings, const StoreEnvironment& environment, Parts parts)
      : parts_(std::move(parts)),
        workers_(*settings.workers),
        cluster_(settings, *this, {environment, parts_.completions, parts_.buffers, settings.patience},
                 std::move(parts_.poller)),
        directory_(settings, environment, parts_.code.piece_bytes(), cluster_.servers(),
                   std::move(parts_.spill)),
        writer_(directory_, parts_.code, parts_.buffers->bytes().first(WriteBufferBytes(*parts_.buffers))),
        verifier_(directory_, writer_, std::move(parts_.cipher)),
        reader_(directory_, parts_.code, writer_, verifier_, workers_,
                parts_.buffers->bytes().subspan(WriteBufferBytes(*parts_.buffers)), parts_.decoded.bytes()),
        migrator_(directory_, cluster_.servers(), reader_, writer_),
        scrubber_(directory_, reader_, settings.scrub) {}

  Status Reach(const StoreSettings& settings) {
    const Status reached = cluster_.Reach(settings);
    return reached && settings.reserved_pages > 0 ? AwaitReservation(settings.reserved_pages) : reached;
  }

  size_t write_credits() const override {
    if (directory_.extents.Exhausted()) return directory_.backlog.spill_credits();
    return Less(writer_.write_credits(), directory_.backlog.waiting());
  }

  bool Full() const override {
    // A move that is under way frees a position when it ends.
    if (!directory_.extents.Exhausted() || directory_.backlog.CanSpill() || writer_.moving_pages() > 0)
      return false;
    if (!std::exchange(warned_full_, true) && !directory_.loss) Log(DescribeFullness());
    return true;
  }

  Slot Put(const NewPage& page) override { return Put(page, DigestOf(page)); }

  std::optional<Slot> Replace(Slot slot, const NewPage& page) override {
    const Digest digest = DigestOf(page);
    if (Holds(slot, digest)) return std::nullopt;
    Release(slot);
    return Put(page, digest);
  }

  Stored PutOnce(Slot slot, const NewPage& page, uint32_t place) override {
    const Digest digest = DigestOf(page);
    if (Holds(slot, digest)) return {slot, false};
    if (slot != Slot::kNone) Release(slot);
    slot = directory_.slots.FindIndexed(digest, place);
    if (Holds(slot, digest)) {
      Retain(slot);
      return {slot, false};
    }
    slot = Put(page, digest);
    directory_.slots.Index(slot, place);
    return {slot, true};
  }

  void StartBatch(std::span<NewPage> pages) override {
    workers_.ForEachPage(pages.size(), [&](size_t i, size_t) { pages[i].digest = DigestOf(pages[i]); });
  }

  void EndBatch() override {
    workers_.ForEachPage(unfilled_.size(), [this](size_t i, size_t worker) { Fill(unfilled_[i], worker); });
    unfilled_.clear();
  }

  void Retain(Slot slot) override { directory_.Retain(slot); }
  bool Shared(Slot slot) override { return directory_.slots[slot].references > 1; }
  void Release(Slot slot) override { directory_.Release(slot); }

  size_t longest_fetch() const override { return reader_.longest_fetch(); }

  bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) override {
    Check(unfilled_.empty(), "no page is fetched during a batch of puts");
    return reader_.Start(slots, tag,
                         urgency == Urgency::kDemand ? Reader::Purpose::kDemand : Reader::Purpose::kAhead);
  }

  size_t Poll(std::span<Arrival> arrivals) override {
    Check(unfilled_.empty(), "the store is not polled during a batch of puts");
    const Time now = directory_.clock();
    parts_.completions->Deliver();
    writer_.Flush();
    if (now >= tick_at_) {
      tick_at_ = now + kTick;
      cluster_.Tick(now);
      reader_.Tick(now);
    } else {
      cluster_.Poll(now);
    }
    reader_.CheckLanded();
    migrator_.Poll(now);
    scrubber_.Poll(now);
    directory_.extents.Poll(now);
    while (directory_.backlog.waiting() > 0 && writer_.write_credits() > 0) {
      const Slot slot = directory_.backlog.FirstWaiting();
      writer_.Put(slot, directory_.backlog.Held(directory_.slots[slot].location));
    }
    if (directory_.extents.Exhausted()) directory_.backlog.Spill(now);
    return reader_.Collect(arrivals);
  }

  void Recycle(const Arrival& arrival) override { reader_.Recycle(arrival.buffer); }

  std::optional<Duration> PrepareToSleep() override {
    const Time now = directory_.clock();
    const ExtentAllocator& extents = directory_.extents;
    if (reader_.has_finished() || writer_.has_unsent() ||
        (directory_.backlog.waiting() > 0 && writer_.write_credits() > 0)) {
      return Duration::zero();
    }
    tick_at_ = {};
    const bool lacks_room =
        extents.reservation() != nullptr && extents.reservation()->state() != Reservation::State::kKept;
    const bool wants_servers = extents.available() == 0 || extents.degraded_pages() > 0 || lacks_room ||
                               extents.width() < directory_.redundancy.pieces() || directory_.needs_survey;
    const Time deadline = std::min({cluster_.PrepareToSleep(now, wants_servers), extents.deadline(now),
                                    reader_.deadline(now), migrator_.deadline(now), scrubber_.deadline(),
                                    extents.Exhausted() ? directory_.backlog.deadline() : Time::max()});
    if (deadline == Time::max()) return std::nullopt;
    return std::max(deadline, now) - now;
  }

  int wake_fd() const override { return cluster_.wake_fd(); }
  const std::optional<Error>& LossReason() const override { return directory_.loss; }

  uint64_t FreePages() const override {
    return Less(directory_.extents.FreePages(), directory_.backlog.waiting());
  }

  StoreCounters Counters() const override {
    const Reservation* reservation = directory_.extents.reservation();
    return {.remote_bytes = directory_.extents.remote_bytes(),
            .spilled_bytes = directory_.backlog.spilled_pages() * kPageSize,
            .held_bytes = (directory_.backlog.held_pages() + writer_.staged_pages()) * kPageSize,
            .pages_degraded = directory_.extents.degraded_pages(),
            .pages_repaired = directory_.pages_repaired,
            .checksum_failures = directory_.checksum_failures,
            .pages = directory_.slots.used(),
            .reserved = reservation != nullptr && reservation->state() == Reservation::State::kKept};
  }

  std::vector<ServerReport> Servers() const override {
    std::vector<ServerReport> reports;
    for (const auto& server : cluster_.servers()) {
      if (server->state() == RemoteServer::State::kAlias) continue;
      reports.push_back({.url = server->url().ToString(),
                         .state = std::string(server->Describe()),
                         .granted_bytes = server->granted_slabs() * fabric::kSlabBytes,
                         .stored_bytes = directory_.extents.StoredBytesOn(*server)});
    }
    return reports;
  }

 private:
  // A page that has a cell of the write buffer, and has yet to be copied there.
  struct Unfilled {
    Slot slot;
    uint32_t cell;
    PageBytes bytes;
  };

  Status AwaitReservation(uint64_t pages) {
    const Reservation& reservation = *directory_.extents.reservation();
    const Time deadline = Clock::now() + std::chrono::seconds(10);
    for (Poll({}); reservation.state() == Reservation::State::kAsking; Poll({})) {
      if (Clock::now() > deadline) return Error{"a memory server does not answer; see 'farheap status URL'"};
      const Duration longest = PrepareToSleep().value_or(kTick);
      std::ignore = WaitFor(wake_fd(), EPOLLIN, Clock::now() + std::min(longest, kTick));
    }
    if (reservation.state() == Reservation::State::kKept) return {};
    for (const auto& server : cluster_.servers()) {
      if (server->up() && !server->can_reserve())
        return Error{
            Format("memory server {} cannot reserve room; upgrade it to farheap 0.3.0", server->name())};
    }
    const uint64_t room = Less(pages, reservation.missing_extents() * directory_.extents.extent_pages());
    return Error{
        Format("with --redundancy {}, the servers have room for a size of {} and not {}; lower --size, add a "
               "server, or raise a server's --capacity or --quota. A device that has crashed keeps its room "
               "for the servers' --grace",
               directory_.redundancy.ToString(), FormatSize(room * kPageSize), FormatSize(pages * kPageSize)),
        ENOSPC};
  }

  bool Holds(Slot slot, Digest digest) {
    return slot != Slot::kNone && digest == directory_.slots.checksum(slot) &&
           directory_.slots[slot].location != Location::Nowhere();
  }

  Digest DigestOf(const NewPage& page) const {
    return page.digest ? *page.digest : verifier_.DigestOf(page.bytes);
  }

  void Fill(const Unfilled& page, size_t worker) {
    PageArray spare;
    writer_.Fill(page.cell, verifier_.Encrypt(page.slot, page.bytes, spare, worker));
  }

  Slot Put(const NewPage& page, Digest digest) {
    const Slot slot = verifier_.Add(digest);
    if (writer_.write_credits() == 0) {
      PageArray spare;
      directory_.Relocate(slot, directory_.backlog.Hold(slot, verifier_.Encrypt(slot, page.bytes, spare, 0)));
    } else if (const Unfilled unfilled{slot, writer_.Reserve(slot), page.bytes}; page.digest) {
      unfilled_.push_back(unfilled);
    } else {
      Fill(unfilled, 0);
    }
    migrator_.NotePut();
    return slot;
  }

  void OnRead(uint64_t tag) override { reader_.OnRead(tag); }
  void OnWritten(uint64_t tag) override { writer_.OnWritten(tag); }
  void OnCapacityChanged() override { directory_.extents.NoteCapacityChange(); }

  void OnBroken(const RemoteServer& server) override {
    writer_.OnBroken(server);
    reader_.OnBroken(server);
  }

  void OnHealthChanged() override {
    directory_.extents.Review();
    migrator_.OnHealthChanged();
    reader_.OnHealthChanged();
  }

  void OnLost(const RemoteServer& server, const std::string& cause) override {
    const bool held_pages = directory_.extents.StoredBytesOn(server) > 0;
    const uint64_t gone = directory_.extents.Forget(server);
    const std::string what = Format("memory server {} {}", server.name(), cause);
    if (gone > 0) {
      directory_.RecordLoss(Format("{}, and {} pages are lost with it; {}", what, gone,
                                   directory_.redundancy.spare == 0
                                       ? "use --redundancy to survive the loss of a server"
                                       : "use more --redundancy to survive this many losses"));
    } else if (held_pages && !directory_.loss) {
      Log(what + "; no page is lost, but start it again or add a server to keep the redundancy");
    }
  }

  std::string DescribeFullness() const {
    const LocalBacklog& backlog = directory_.backlog;
    const bool failing = std::ranges::any_of(cluster_.servers(), &RemoteServer::cannot_lend);
    const std::string what =
        failing ? "no memory server can lend more" : "the memory servers are full or out of reach";
    if (directory_.extents.reservation() != nullptr) return what + ", so no more pages can be swapped out";
    if (backlog.file() == nullptr) {
      return what +
             ", so no more pages can leave this host; add a server, raise a server's --capacity or --quota, "
             "or give --spill-dir";
    }
    return SystemError(
               Format("{}, and no more pages can leave memory since the spill file in {} cannot be written",
                      what, Quoted(backlog.file()->directory())),
               backlog.disk_error(), "make room on that disk, or add a server")
        .message;
  }

  Parts parts_;
  Workers& workers_;
  Cluster cluster_;
  PageDirectory directory_;
  Writer writer_;
  PageVerifier verifier_;
  Reader reader_;
  Migrator migrator_;
  Scrubber scrubber_;
  std::vector<Unfilled> unfilled_;
  Time tick_at_;
  mutable bool warned_full_ = false;
};

}  // namespace

Result<std::unique_ptr<Store>> OpenStore(const StoreSettings& settings, const StoreEnvironment& environment) {
  auto parts = MakeParts(settings);
  if (!parts) return parts.error();
  auto store = std::make_unique<ClusterStore>(settings, environment, std::move(*parts));
  if (const Status reached = store->Reach(settings); !reached) return reached.error();
  return std::unique_ptr<Store>(std::move(store));
}

}  // namespace client

Result<std::unique_ptr<Store>> OpenStore(const StoreSettings& settings) {
  return client::OpenStore(settings, {});
}

}  // namespace farheap
