#include "memserver/metrics.h"

#include "common/base/less.h"

namespace farheap::memserver {

void WriteMetrics(const SessionTable& sessions, MetricsText& out) {
  const wire::Summary summary = sessions.Summarize();
  out.Gauge("farheap_memserver_capacity_bytes", "Memory donated.", summary.capacity_bytes);
  out.Gauge("farheap_memserver_used_bytes", "Memory granted to clients.", summary.used_bytes);
  out.Gauge("farheap_memserver_free_bytes", "Memory that is neither granted nor set aside for a client.",
            Less(sessions.pool().free_bytes(), sessions.PromisedBytes(nullptr)));
  out.Gauge("farheap_memserver_reserved_bytes", "Memory that is kept for swap devices, and not yet granted.",
            sessions.PromisedBytes(nullptr));
  out.Gauge("farheap_memserver_blocks", "Runs of slabs that clients hold. Over RDMA each is a memory region.",
            sessions.pool().blocks());
  out.Gauge("farheap_memserver_clients", "Sessions, connected or within their grace.",
            sessions.sessions().size());
  out.Gauge("farheap_memserver_draining", "1 while draining or drained.", summary.draining ? 1 : 0);
  out.Gauge("farheap_memserver_uptime_seconds", "Time since the start.", summary.uptime_seconds);

  size_t disconnected = 0;
  for (const auto& [serial, session] : sessions.sessions()) {
    out.Gauge("farheap_memserver_client_used_bytes", "Memory granted to one client.", session.used_bytes(),
              {{"session", std::to_string(serial)}, {"client", session.name}});
    if (!session.connected()) ++disconnected;
  }
  out.Gauge("farheap_memserver_clients_disconnected", "Sessions within their grace.", disconnected);

  const Counters& counters = sessions.counters();
  out.Counter("farheap_memserver_grants_total", "Slabs granted.", counters.grants);
  out.Counter("farheap_memserver_refusals_total", "Slabs refused: full, draining, over quota, or failed.",
              counters.refusals);
  out.Counter("farheap_memserver_resumptions_total", "Sessions taken up on a new connection.",
              counters.resumptions);
  out.Counter("farheap_memserver_expirations_total", "Sessions freed because their grace ran out.",
              counters.expirations);
  out.Counter("farheap_memserver_authentication_failures_total", "Handshakes with a wrong proof.",
              counters.authentication_failures);
  out.Counter("farheap_memserver_connections_dropped_total", "Connections dropped for bad input or silence.",
              counters.connections_dropped);
  out.Counter("farheap_memserver_tcp_read_bytes_total", "Bytes that clients read over TCP.",
              counters.tcp_read_bytes);
  out.Counter("farheap_memserver_tcp_written_bytes_total", "Bytes that clients wrote over TCP.",
              counters.tcp_written_bytes);
}

}  // namespace farheap::memserver
