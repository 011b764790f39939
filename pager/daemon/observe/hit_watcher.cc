#include "pager/daemon/observe/hit_watcher.h"

#include <unistd.h>

#include "host/client/borrowed_hits.h"
#include "pager/linux/filter_probe.h"
#include "pager/linux/proc/process_scan.h"

namespace farheap {
namespace {

static_assert(HitPort::kMostPages.value() <= HitReader::kMostPages);

// Looking earns this share of the time, and may save some up for when the job starts or wakes.
constexpr int kShare = 100;
constexpr Duration kMostSaved = std::chrono::milliseconds(500);
// The host service may start or restart at any time.
constexpr Duration kBetweenTries = std::chrono::seconds(30);

}  // namespace

HitWatcher::HitWatcher(Engine& engine, Statistics& statistics, std::shared_ptr<TaskQueue> loop,
                       std::string host)
    : engine_(engine),
      statistics_(statistics),
      loop_(std::move(loop)),
      readers_(std::make_shared<Readers>(
          Readers{std::move(host), geteuid() == 0 && !FindDeadlyCall({kHitCalls})})) {}

// The service comes first, because each hook slows every process of the host a little.
Status HitWatcher::Readers::Open() {
  if (reader) return {};
  Result<std::unique_ptr<HitReader>> opened = BorrowHitReader(host);
  if (!opened && std::exchange(may_open_own, false)) opened = HitReader::Open();
  if (!opened) return opened.error();
  reader = std::move(*opened);
  return {};
}

void HitWatcher::Ask(const AddressSpace& space, PageRange pages, bool split) {
  ready_at_ = Time::max();
  const Status started =
      RunDetached(loop_, [this, readers = readers_, pid = space.pid(), pages, split]() -> TaskQueue::Task {
        const Duration began = CpuTime(CLOCK_THREAD_CPUTIME_ID);
        if (!readers->Open()) return [this] { OnFailure(); };
        const Duration opened = CpuTime(CLOCK_THREAD_CPUTIME_ID);
        std::vector<PageUse> uses(pages.size().value());
        const Fd process = OpenProcess(pid);
        const Result<Duration> elsewhere =
            process ? readers->reader->Read({process, pid, pages.begin, split}, uses) : Duration();
        if (!elsewhere) {
          readers->reader.reset();
          return [this] { OnFailure(); };
        }
        const Duration cost = CpuTime(CLOCK_THREAD_CPUTIME_ID) - opened + began + *elsewhere;
        return [this, source = readers->reader->source(), uses = std::move(uses), cost] {
          OnAnswer(source, uses, cost);
        };
      });
  if (!started) OnFailure();
}

void HitWatcher::OnAnswer(HitSource source, std::span<const PageUse> uses, Duration cost) {
  statistics_.hit_source = source;
  const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  engine_.OnHits(uses);
  // Finding the slice has cost the engine about as much as this.
  cost += 2 * (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before);
  const Time now = Clock::now();
  // Splitting huge pages can use up all the saved time, and a rest for that would outlast the wait of an
  // attach.
  if (!engine_.awaits_hits()) paid_until_ = std::max(paid_until_, now - kMostSaved * kShare) + cost * kShare;
  // Even with time saved up, the program's own mapping calls get a turn between two slices.
  ready_at_ = std::max(paid_until_, now + cost);
}

void HitWatcher::OnFailure() {
  statistics_.hit_source = HitSource::kMisses;
  engine_.OnHits({});
  engine_.AwaitHitsUntil({});
  ready_at_ = Clock::now() + kBetweenTries;
}

}  // namespace farheap
