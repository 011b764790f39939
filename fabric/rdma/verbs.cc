#include "fabric/rdma/verbs.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "common/base/format.h"
#include "common/os/on_demand.h"
#include "common/os/proc_files.h"
#include "common/os/read_file.h"
#include "common/text/number.h"
#include "common/text/size.h"

namespace farheap::fabric::verbs {
namespace {

// The kernel gives the same error for the memlock limit as for a device that has no region left.
std::string CureForRegistration(ibv_context& device, size_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const uint64_t pinned = ProcDirectory::Self().Status().Bytes("VmPin");
  // A process that is past the limit already is not bound by it.
  if (pinned <= limit.rlim_cur && pinned + bytes + 2 * kPageSize > limit.rlim_cur) {
    return Format("raise the memlock limit, which is {} (ulimit -l, or LimitMEMLOCK= under systemd)",
                  FormatSize(limit.rlim_cur));
  }
  ibv_device_attr limits{};
  ibv_query_device(&device, &limits);
  return Format(
      "the device {} has refused, perhaps because its {} memory regions are in use; see 'rdma resource' and "
      "the kernel's log",
      device.device->name, limits.max_mr);
}

}  // namespace

std::optional<unsigned> NumaNode(const ibv_context& device) {
  const Result<uint64_t> node =
      ParseCount(ReadTrimmed(Format("{}/device/numa_node", device.device->ibdev_path)));
  if (!node || ReadTrimmed("/sys/devices/system/node/online") == "0") return std::nullopt;
  return static_cast<unsigned>(*node);
}

Error NoDevice(const std::string& which) {
  return {Format("no RDMA device {}; see 'rdma link' and 'farheap doctor', or use tcp://", which), ENODEV};
}

Result<EventChannel> CreateEventChannel() {
  if (const Status loaded = LoadLibrary(FARHEAP_LIBRDMACM); !loaded) return loaded.error();
  EventChannel channel(rdma_create_event_channel());
  if (!channel) {
    if (errno == ENODEV || errno == ENOENT || errno == ENOSYS) return NoDevice("is present");
    return Error{SystemError("cannot open /dev/infiniband/rdma_cm", errno, "see 'farheap doctor'").message,
                 EIO};
  }
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  return channel;
}

Result<Id> CreateId(rdma_event_channel& events) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(&events, &id, nullptr, RDMA_PS_TCP) != 0)
    return SystemError("cannot create an RDMA endpoint");
  return Id(id);
}

Result<Endpoint> CreateEndpoint() {
  Result<EventChannel> events = CreateEventChannel();
  if (!events) return events.error();
  Result<Id> id = CreateId(**events);
  if (!id) return id.error();
  return Endpoint{std::move(*events), std::move(*id)};
}

std::optional<Event> NextEvent(rdma_event_channel& channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(&channel, &event) != 0) return std::nullopt;
  Event copy{event->event, event->status, event->id, event->param.conn};
  if (const auto* data = static_cast<const uint8_t*>(copy.asked.private_data);
      copy.type == RDMA_CM_EVENT_CONNECT_REQUEST && data != nullptr)
    copy.private_data.assign(data, data + copy.asked.private_data_len);
  rdma_ack_cm_event(event);
  return copy;
}

Result<Domain> CreateDomain(ibv_context* device) {
  ibv_pd* domain = ibv_alloc_pd(device);
  if (domain == nullptr) return SystemError("cannot create an RDMA protection domain");
  // A domain can outlive its connections. librdmacm closes a device that has been removed, unless it is
  // listed.
  return Domain(domain, [listed = DeviceList(rdma_get_devices(nullptr))](ibv_pd* own) mutable {
    ibv_dealloc_pd(own);
    listed.reset();
  });
}

Result<Region> Register(ibv_pd& domain, std::span<std::byte> bytes, unsigned access) {
  Region region(ibv_reg_mr(&domain, bytes.data(), bytes.size(), access));
  if (!region) {
    const int code = errno;
    return SystemError(Format("cannot register {} bytes for RDMA", bytes.size()), code,
                       CureForRegistration(*domain.context, bytes.size()));
  }
  return region;
}

}  // namespace farheap::fabric::verbs
