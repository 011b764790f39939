#include "client/store.h"

#include <algorithm>
#include <cstring>

#include "client/cluster/cluster.h"
#include "client/codec/checksum.h"
#include "client/io/migrator.h"
#include "common/base/log.h"
#include "common/os/huge_mapping.h"
#include "common/text/text.h"

namespace farheap {
namespace client {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
// How often a store that is being spun on looks at its deadlines and its idle servers.
constexpr Duration kTick = std::chrono::milliseconds(1);

// What can fail to be made, before any server is asked.
struct Parts {
  Coder coder;
  std::shared_ptr<Mailbox> mailbox;
  std::shared_ptr<Mapping> buffers;
  Mapping decoded;
  std::optional<Sealer> sealer;
  std::unique_ptr<SpillFile> spill;
};

Result<Parts> MakeParts(const StoreSettings& settings) {
  Parts parts{.coder = Coder(settings.redundancy)};
  auto mailbox = Mailbox::Create();
  if (!mailbox) return mailbox.error();
  parts.mailbox = std::move(*mailbox);
  const size_t bytes = Writer::kBufferBytes + Reader::BufferBytes(settings.redundancy, parts.coder);
  auto buffers = MapForHugePages(-1, (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes);
  if (!buffers) return buffers.error();
  parts.buffers = std::make_shared<Mapping>(std::move(*buffers));
  if (settings.redundancy.data > 1) {
    auto decoded = Mapping::Anonymous(Reader::kCells * kPageSize);
    if (!decoded) return decoded.error();
    parts.decoded = std::move(*decoded);
  }
  if (settings.encrypt) {
    auto sealer = Sealer::Create();
    if (!sealer) return sealer.error();
    parts.sealer = std::move(*sealer);
  }
  if (!settings.spill_dir.empty()) {
    auto spill = SpillFile::Create(settings.spill_dir, *parts.mailbox);
    if (!spill) return spill.error();
    parts.spill = std::move(*spill);
  }
  return parts;
}

class ClusterStore final : public Store, private ServerEvents {
 public:
  ClusterStore(const StoreSettings& settings, Parts parts)
      : parts_(std::move(parts)),
        cluster_(settings, *this, parts_.mailbox, parts_.buffers),
        ledger_(settings, parts_.coder.piece_bytes(), cluster_.servers(), std::move(parts_.spill)),
        writer_(ledger_, parts_.coder, parts_.buffers->bytes().first(Writer::kBufferBytes)),
        reader_(ledger_, parts_.coder, writer_, checksum_, parts_.sealer ? &*parts_.sealer : nullptr,
                parts_.buffers->bytes().subspan(Writer::kBufferBytes), parts_.decoded.bytes()),
        mover_(ledger_, cluster_.servers(), reader_, writer_) {}

  Status Reach(const StoreSettings& settings) { return cluster_.Reach(settings); }

  size_t Room() const override {
    if (ledger_.space.Exhausted()) return ledger_.overflow.SpillRoom();
    const size_t room = writer_.Room();
    return room - std::min(room, ledger_.overflow.waiting());
  }

  bool Full() const override {
    // A move that is under way frees a position when it ends.
    if (!ledger_.space.Exhausted() || ledger_.overflow.CanSpill() || writer_.moving_pages() > 0) return false;
    if (!std::exchange(warned_full_, true) && !ledger_.loss) Log(DescribeFullness());
    return true;
  }

  Slot Put(PageBytes page) override {
    Seal seal;
    if (parts_.sealer) {
      seal = parts_.sealer->Close(page, sealed_);
      page = sealed_;
    }
    const Slot slot = ledger_.slots.Add(checksum_(page));
    if (parts_.sealer) ledger_.slots.seal(slot) = seal;
    if (writer_.Room() > 0) {
      writer_.Put(slot, page);
    } else {
      ledger_.Relocate(slot, ledger_.overflow.Hold(slot, page));
    }
    mover_.NotePut();
    return slot;
  }

  void Retain(Slot slot) override { ledger_.Retain(slot); }
  bool Shared(Slot slot) override { return ledger_.slots[slot].references > 1; }
  void Release(Slot slot) override { ledger_.Release(slot); }

  bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) override {
    return reader_.Start(slots, tag,
                         urgency == Urgency::kDemand ? Reader::Purpose::kDemand : Reader::Purpose::kAhead);
  }

  size_t Poll(std::span<Arrival> arrivals) override {
    const Time now = Clock::now();
    parts_.mailbox->Deliver();
    writer_.Flush();
    if (now >= tick_at_) {
      tick_at_ = now + kTick;
      cluster_.Tick(now);
      reader_.Tick(now);
    } else {
      cluster_.Poll(now);
    }
    mover_.Poll(now);
    ledger_.space.Poll(now);
    while (ledger_.overflow.waiting() > 0 && writer_.Room() > 0) {
      const Slot slot = ledger_.overflow.FirstWaiting();
      writer_.Put(slot, ledger_.overflow.Held(ledger_.slots[slot].location));
    }
    if (ledger_.space.Exhausted()) ledger_.overflow.Spill(now);
    return reader_.Collect(arrivals);
  }

  void Recycle(const Arrival& arrival) override { reader_.Recycle(arrival.buffer); }

  std::optional<Duration> PrepareToSleep() override {
    const Time now = Clock::now();
    const Space& space = ledger_.space;
    if (reader_.has_finished() || writer_.has_unsent() ||
        (ledger_.overflow.waiting() > 0 && writer_.Room() > 0)) {
      return Duration::zero();
    }
    tick_at_ = {};
    const bool needy = space.available() == 0 || space.degraded_pages() > 0 ||
                       space.width() < ledger_.redundancy.pieces() || ledger_.needs_survey;
    const Time deadline =
        std::min({cluster_.PrepareToSleep(now, needy), space.deadline(), reader_.deadline(now),
                  mover_.deadline(now), space.Exhausted() ? ledger_.overflow.deadline() : Time::max()});
    if (deadline == Time::max()) return std::nullopt;
    return std::max(deadline, now) - now;
  }

  int wake_fd() const override { return cluster_.wake_fd(); }
  const std::optional<Error>& LossReason() const override { return ledger_.loss; }

  uint64_t FreePages() const override {
    const uint64_t free = ledger_.space.FreePages();
    return free - std::min<uint64_t>(free, ledger_.overflow.waiting());
  }

  StoreCounters Counters() const override {
    return {.remote_bytes = ledger_.space.remote_bytes(),
            .spilled_bytes = ledger_.overflow.spilled_pages() * kPageSize,
            .held_bytes = (ledger_.overflow.held_pages() + writer_.staged_pages()) * kPageSize,
            .pages_degraded = ledger_.space.degraded_pages(),
            .pages_repaired = ledger_.pages_repaired,
            .checksum_failures = ledger_.checksum_failures};
  }

  std::vector<ServerReport> Servers() const override {
    std::vector<ServerReport> reports;
    for (const auto& server : cluster_.servers()) {
      if (server->state() == Server::State::kAlias) continue;
      reports.push_back({.url = server->url().ToString(),
                         .state = std::string(server->Describe()),
                         .granted_bytes = server->granted_slabs() * fabric::kSlabBytes,
                         .stored_bytes = ledger_.space.StoredBytesOn(*server)});
    }
    return reports;
  }

 private:
  void OnRead(uint64_t tag) override { reader_.OnRead(tag); }
  void OnWritten(uint64_t tag) override { writer_.OnWritten(tag); }
  void OnRoomChanged() override { ledger_.space.NoteRoom(); }

  void OnBroken(const Server& server) override {
    writer_.OnBroken(server);
    reader_.OnBroken(server);
  }

  void OnHealthChanged() override {
    ledger_.space.Review();
    mover_.OnHealthChanged();
    reader_.OnHealthChanged();
  }

  void OnLost(const Server& server, const std::string& cause) override {
    const bool held_pages = ledger_.space.StoredBytesOn(server) > 0;
    const uint64_t gone = ledger_.space.Forget(server);
    const std::string what = "memory server " + server.name() + " " + cause;
    if (gone > 0) {
      ledger_.RecordLoss(what + ", and " + std::to_string(gone) + " pages are lost with it; " +
                         (ledger_.redundancy.spare == 0
                              ? "use --redundancy to survive the loss of a server"
                              : "use more --redundancy to survive this many losses"));
    } else if (held_pages && !ledger_.loss) {
      Log(what + "; no page is lost, but start it again or add a server to keep the redundancy");
    }
  }

  std::string DescribeFullness() const {
    const Overflow& overflow = ledger_.overflow;
    const std::string what = "the memory servers are full or out of reach";
    if (overflow.file() == nullptr) {
      return what +
             ", so no more pages can leave this host; add a server, raise a server's --capacity or --quota, "
             "or give "
             "--spill-dir";
    }
    return SystemError(what + ", and no more pages can leave memory since the spill file in " +
                           Quoted(overflow.file()->directory()) + " cannot be written",
                       overflow.disk_error(), "make room on that disk, or add a server")
        .message;
  }

  Parts parts_;
  Checksum checksum_;
  Cluster cluster_;
  Ledger ledger_;
  Writer writer_;
  Reader reader_;
  Mover mover_;
  alignas(64) PageArray sealed_{};
  Time tick_at_;
  mutable bool warned_full_ = false;
};

}  // namespace
}  // namespace client

Result<std::unique_ptr<Store>> Store::Open(const StoreSettings& settings) {
  auto parts = client::MakeParts(settings);
  if (!parts) return parts.error();
  auto store = std::make_unique<client::ClusterStore>(settings, std::move(*parts));
  if (const Status reached = store->Reach(settings); !reached) return reached.error();
  return std::unique_ptr<Store>(std::move(store));
}

}  // namespace farheap
