#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "common/base/clock.h"

// An RDMA adapter inside the test's process, with the limits and costs of a real one. A program that links it
// gets its functions in place of those of libibverbs and librdmacm. Every address leads to it, and no packet
// leaves the process.
namespace farheap::testing::adapter {

inline constexpr size_t kRegions = 32640;
inline constexpr int kCompletionVectors = 8;

struct Counts {
  // Simulated: 100 ms for each GiB that is registered, 5 ms for a connection and 5 us for a message.
  Duration time{};
  size_t regions = 0;             // That exist now.
  size_t slab_registrations = 0;  // Of memory that can be read remotely.
  size_t strictly_ordered = 0;    // Registrations of slabs or buffers without relaxed ordering.
  // Of READs and WRITEs only.
  size_t work_requests = 0;
  size_t doorbells = 0;
  size_t completions = 0;
  std::set<int> vectors;
  size_t dials_under_way = 0;
  size_t queue_bytes = 0;  // What mlx5 would pin for the send and completion queues that have been created.
};

Counts Count();
// The private data of the latest request to connect.
std::vector<uint8_t> LastPrivateData();

// The device has so many regions, whatever it says.
void LimitRegions(size_t regions);
// While these are set, a registration of slabs does not return, and a queue pair stops at its next WRITE.
void HoldRegistrations(bool hold);
void HoldWrites(bool hold);
size_t HeldRegistrations();
// Each registration of slabs takes this long in real time.
void DelayRegistrations(Duration delay);

// While this is set, no packet passes, and the adapter behaves as iWARP ones do. rdma_connect does not
// return. rdma_disconnect is a graceful close, for which destroying the queue pair waits a simulated minute,
// unless the queue pair is in the error state.
void Silence(bool silent);
// While this is set, ibv_dereg_mr fails with EIO, as it does while a device is being removed.
void FailDeregistrations(bool fail);

// Breaks every connection, and sends `event` to the listeners. Nobody can listen or connect until Return.
void Leave(rdma_cm_event_type event);
// After a removal, it returns as another device.
void Return();

}  // namespace farheap::testing::adapter
