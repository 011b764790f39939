#include "host/service/hit_lending.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/os/proc_files.h"
#include "common/os/worker.h"
#include "host/client/borrowed_hits.h"
#include "host/service/lending.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/handshake.h"

namespace farheap {
namespace {

constexpr size_t kMostReadersOfAUser = 256;

// Null if this host has none. The first job that asks loads it, and it stays.
HitReader* SharedReader() {
  static HitReader* const reader = []() -> HitReader* {
    Result<std::unique_ptr<HitReader>> opened = HitReader::Open();
    if (!opened) Log(Format("jobs will learn from their misses alone: {}", opened.error().message));
    return opened ? opened->release() : nullptr;
  }();
  return reader;
}

HitReply Answer(HitReader& reader, const HitRequest& request, const Fd& process, uid_t user) {
  HitReply reply{.source = reader.source()};
  const std::optional<pid_t> pid = OwnProcess(process, user);
  if (!pid || request.pages > reply.uses.size() || request.first_page >= Index(kAllPages.end)) return reply;
  if (!reader.Read({process, *pid, PageNumber{request.first_page}, request.split_huge_pages != 0, user},
                   std::span(reply.uses).first(request.pages)))
    return {};
  // It may have executed a setuid program meanwhile.
  if (OwnProcess(process, user) != pid) reply.uses = {};
  return reply;
}

struct Readers {
  size_t count = 0;
  std::mutex reading;  // So that one user keeps one core busy at most.
};

void Serve(const Fd& socket, uid_t user, std::mutex& reading) {
  setpriority(PRIO_PROCESS, 0, 0);  // Only the service's loop is urgent.
  HitReader* reader = SharedReader();
  if (reader == nullptr) return void(Send(socket.get(), HitReply()));
  for (HitReply reply{.source = reader->source()}; Send(socket.get(), reply) == 0;) {
    const Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    HitRequest request;
    int passed[1];
    const long error = Receive(socket.get(), request, passed);
    const Fd process(passed[0]);
    if (error != 0) return;
    const std::lock_guard lock(reading);
    reply = Answer(*reader, request, process, user);
    reply.cpu_ns = static_cast<uint64_t>((CpuTime(CLOCK_THREAD_CPUTIME_ID) - before).count());
  }
}

}  // namespace

Result<Fd> StartReadingHitsFor(uid_t user) {
  static std::mutex mutex;
  static std::map<uid_t, Readers> by_user;
  const std::lock_guard lock(mutex);
  Readers& readers = by_user[user];
  if (user != 0 && readers.count >= kMostReadersOfAUser)
    return Error{Format("the host service reads hits for at most {} jobs of one user", kMostReadersOfAUser)};
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return SystemError("the host service cannot read hits");
  Fd callers_end(ends[0]);
  Result<std::thread> thread = StartThread([own_end = std::make_shared<Fd>(ends[1]), user, &readers] {
    Serve(*own_end, user, readers.reading);
    own_end->Reset(-1);
    const std::lock_guard own_lock(mutex);
    --readers.count;
  });
  if (!thread) return thread.error();
  thread->detach();
  ++readers.count;
  return callers_end;
}

}  // namespace farheap
