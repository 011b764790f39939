#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "common/base/clock.h"
#include "common/base/page.h"
#include "common/base/result.h"
#include "fabric/options.h"
#include "fabric/url.h"

namespace farheap::fabric {

// Servers lend memory in slabs of this one size, filled with zeros.
inline constexpr size_t kSlabBytes = 2 * kMiB;

// How long a server keeps the slabs of a disconnected client, unless it is told otherwise.
inline constexpr Duration kDefaultGrace = std::chrono::seconds(120);

// Names a slab within one session, resumptions included. Small numbers, reused after Release.
enum class SlabId : uint32_t {};

struct RemoteAddress {
  SlabId slab{};
  uint32_t offset = 0;
};

enum class Priority : uint8_t {
  kDemand,  // Overtakes writes and kBulk reads.
  kBulk,
};

struct Completion {
  enum class Kind : uint8_t {
    kRead,
    kWritten,  // The bytes are in the slab: any later read sees them.
    kGranted,
    kRefused,   // The server is full or draining, the quota is used up, or the slab cannot be mapped.
    kReserved,  // The server has answered a Reserve. ServerState says how.
  };
  Kind kind = Kind::kRead;
  SlabId slab{};  // Only for kGranted.
  uint64_t tag = 0;
};

// What the server last said. It sends an update when it starts or stops draining, when room appears or
// runs out, and when room changes by more than an eighth.
struct ServerState {
  uint64_t incarnation = 0;  // Random for each start of a server; the same on all its listeners.
  uint64_t capacity_bytes = 0;
  uint64_t free_bytes = 0;  // What this client could still be granted, so within its quota.
  bool draining = false;    // It wants every slab back.
  // False while a grant or a release has gone unanswered for `silence`. Over shm and RDMA the slabs
  // of such a server can still be read and written.
  bool responsive = true;
  bool cannot_lend = false;  // It refused the last grant although it has the memory. Its log says why.
  Duration grace = kDefaultGrace;
  bool can_reserve = false;
  uint64_t reserved_slabs = 0;  // As it has last confirmed on this connection.
};

// All that is needed to take up a session again. Immutable, so any thread may hold it.
struct ResumeToken;

// Reads and writes slabs on one memory server. Not thread-safe: one event loop owns it, though it
// may be made on another thread. No method blocks, and queues have no limit but memory.
//
// Open operations are not ordered among themselves. Local bytes must lie within the `buffers` given
// to Connect, and are left alone by the caller until their tag completes or the connection breaks.
// A range is not empty and lies within one granted slab.
class Connection {
 public:
  // Ends the session, which frees its slabs at once, unless the connection is broken.
  virtual ~Connection() = default;

  // These queue work, which starts by the next Poll. Neighbouring ranges are best given as one.
  virtual void Read(RemoteAddress from, std::span<std::byte> into, uint64_t tag, Priority priority) = 0;
  virtual void Write(RemoteAddress to, std::span<const std::byte> from, uint64_t tag) = 0;
  virtual void Grant(uint64_t tag) = 0;
  // Has the server keep this many slabs for the session, those that it holds included. Only if it
  // `can_reserve`.
  virtual void Reserve(uint32_t slabs) = 0;
  // No operation on the slab may be open. There is no completion.
  virtual void Release(SlabId slab) = 0;
  // Tells a draining server whether this client has nowhere to move its pages, so the drain can say so.
  virtual void ReportStuck(bool stuck) = 0;

  // Sends what is queued and reports what has finished. Cheap to spin on: with nothing open, and
  // over shm, it makes a system call only every few milliseconds and after a sleep.
  //
  // An error means that the connection is broken for good; reads or writes that get no answer for
  // `silence` break it too. Every open tag has then failed, the buffers are no longer touched, and
  // an open write may have landed wholly, partly or not at all. The session lives on: see Resume.
  virtual Result<size_t> Poll(std::span<Completion> done) = 0;
  // Breaks the connection now, and keeps the session.
  virtual void Break() = 0;

  // Call before sleeping on wake_fd. Returns the longest that the sleep may last: zero if Poll has
  // work, nothing if there is no limit.
  virtual std::optional<Duration> PrepareToSleep() = 0;
  // Becomes readable when Poll has work. The same descriptor for the connection's whole life.
  virtual int wake_fd() const = 0;

  virtual const ServerState& server() const = 0;
  // The session with the slabs whose grant Poll has reported. Take it once the connection is broken.
  virtual std::shared_ptr<const ResumeToken> resume_token() const = 0;
};

// Opens a new session. Blocks for up to `options.timeout`. `buffers` must outlive the connection;
// RDMA pins them, once for each device. Error codes, here and from Resume:
//   EACCES           the keys differ, or only one side has one
//   EPROTONOSUPPORT  the peer is no memserver of this protocol version
//   ENODEV           no RDMA device leads there
//   ESTALE           (Resume) the session is gone for good: the server restarted or its grace ran out
// Any other may pass, and is worth another try.
Result<std::unique_ptr<Connection>> Connect(const Url& url, const ConnectOptions& options,
                                            std::span<std::byte> buffers);

// Takes up a session again, with the token's slabs under the same ids; the server frees any others.
// Once this returns, no write of an earlier connection can land. A token serves many attempts.
Result<std::unique_ptr<Connection>> Resume(const Url& url, const ConnectOptions& options,
                                           std::span<std::byte> buffers, const ResumeToken& resume_token);

}  // namespace farheap::fabric
