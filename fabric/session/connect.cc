#include "fabric/connection.h"
#include "fabric/link/stream_channel.h"
#include "fabric/rdma/verbs_channel.h"
#include "fabric/session/dial.h"
#include "fabric/session/session.h"

namespace farheap::fabric {
namespace {

template <typename Kind>
std::unique_ptr<Kind> TakeChannel(Line& line) {
  return std::unique_ptr<Kind>(static_cast<Kind*>(line.channel.release()));
}

Result<std::unique_ptr<Transport>> MakeTransport(Line& line, const ConnectOptions& options,
                                                 std::span<std::byte> buffers, ClientRole caller,
                                                 Time deadline) {
  if (line.reached.scheme == Scheme::kShm)
    return MakeShmTransport(TakeChannel<StreamChannel>(line), *options.workers);
  caller.purpose = wire::Purpose::kJoin;
  Result<Line> bulk = Dial(line.reached, options, caller, deadline);
  // The first channel has just found the session, so the second one reached another server.
  if (!bulk && bulk.error().code == ESTALE)
    return Error{"the address leads to more than one server; name each by its own", EAGAIN};
  if (!bulk) return bulk.error();
  if (line.reached.scheme == Scheme::kRdma)
    return MakeVerbsTransport(TakeChannel<VerbsChannel>(line), TakeChannel<VerbsChannel>(*bulk), buffers,
                              options.silence);
  return MakeTcpTransport(TakeChannel<StreamChannel>(line), TakeChannel<StreamChannel>(*bulk),
                          options.silence);
}

Result<std::unique_ptr<Connection>> Establish(const Url& url, const ConnectOptions& options,
                                              std::span<std::byte> buffers, const ResumeToken& resume_token,
                                              wire::Purpose purpose) {
  const Time now = Clock::now();
  const Time deadline = now + options.timeout;
  // The clock orders the attempts of all threads without any shared state.
  const ClientRole caller{purpose, resume_token.identity,
                          static_cast<uint64_t>(now.time_since_epoch().count()), resume_token.tickets.get()};
  Result<Poller> poller = Poller::Create();
  if (!poller) return poller.error();
  Result<Line> line = Dial(url, options, caller, deadline);
  if (!line) return line.error();
  Result<std::unique_ptr<Transport>> transport = MakeTransport(*line, options, buffers, caller, deadline);
  if (!transport) return transport.error();
  if (const Status enrolled = (*transport)->Enrol(*poller); !enrolled) return enrolled.error();
  if (const Owner& owner = options.owner; owner.pid != 0) {
    (*transport)
        ->control()
        .Send(wire::StatedOwner{wire::Text<64>(owner.host), wire::Text<32>(owner.user),
                                wire::Text<48>(owner.program), owner.pid});
  }

  auto session = std::make_unique<Session>(std::move(*transport), std::move(*poller), resume_token,
                                           line->incarnation, line->capacity, options.silence, line->about);
  if (purpose == wire::Purpose::kResume) {
    if (const Status reclaimed = session->Reclaim(options); !reclaimed) return reclaimed.error();
  }
  return std::unique_ptr<Connection>(std::move(session));
}

}  // namespace

Result<std::unique_ptr<Connection>> Connect(const Url& url, const ConnectOptions& options,
                                            std::span<std::byte> buffers) {
  if (const Status started = wire::StartCryptography(); !started) return started.error();
  Result<std::unique_ptr<Connection>> connection =
      Establish(url, options, buffers, ResumeToken(), wire::Purpose::kOpen);
  if (!connection) return Explain("cannot connect to", url, connection.error());
  return connection;
}

Result<std::unique_ptr<Connection>> Resume(const Url& url, const ConnectOptions& options,
                                           std::span<std::byte> buffers, const ResumeToken& resume_token) {
  Result<std::unique_ptr<Connection>> connection =
      Establish(url, options, buffers, resume_token, wire::Purpose::kResume);
  if (connection) return connection;
  Error error = Explain("cannot reconnect to", url, connection.error());
  // This server spoke the protocol before: a damaged first frame is no reason to give its slabs up.
  if (error.code == EPROTONOSUPPORT) error.code = EPROTO;
  return error;
}

}  // namespace farheap::fabric
