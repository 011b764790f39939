// The server's side of a connection, against a client that says anything, before or after its handshake.

#include "fabric/connection.h"
#include "fabric/fuzz/input.h"
#include "fabric/link/stream_channel.h"
#include "memserver/sessions/peer.h"

namespace farheap::memserver {
namespace {

using fabric::fuzz::Require;

constexpr uint64_t kQuota = 2 * fabric::kSlabBytes;

wire::Message Exchange(fabric::ControlChannel& client, Peer& peer, const wire::Message& message) {
  client.Send(message);
  Require(client.Flush() && peer.Serve({}) && client.Fill());
  return client.Receive()->value();
}

void ShakeHands(fabric::ControlChannel& client, Peer& peer, wire::Purpose purpose) {
  static const wire::Identity identity;
  const wire::Hello hello{.purpose = purpose, .session = identity.public_key()};
  const wire::Handshake handshake(std::nullopt, hello,
                                  std::get<wire::Challenge>(Exchange(client, peer, hello)));
  Exchange(client, peer, handshake.Prove(identity));
  client.codec().Rekey(handshake.ClientKeys());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Require(static_cast<bool>(wire::StartCryptography()));
  static std::optional<SessionTable> sessions;
  if (!sessions || sessions->drained()) {
    sessions.reset();
    sessions.emplace(std::make_unique<SlabPool>(std::move(*Mapping::Anonymous(kQuota + fabric::kSlabBytes)),
                                                1, std::make_unique<Background>()),
                     kQuota, Duration());
  }
  PeerContext host{*sessions, std::nullopt, 1, [](PeerId /*other*/) {}};
  auto [near, far] = fabric::fuzz::SocketPair();
  fabric::StreamChannel client(std::move(near));
  std::optional<Peer> peer(std::in_place, PeerId{1}, MakeTcpLink(std::move(far)), host, Time());

  fabric::fuzz::Input input(data, size);
  const uint8_t purpose = input.Take<uint8_t>() % 5;
  const bool stranger = purpose > static_cast<uint8_t>(wire::Purpose::kAdmin);
  if (!stranger) ShakeHands(client, *peer, static_cast<wire::Purpose>(purpose));
  while (!input.empty()) {
    const wire::Message message = input.Message();
    client.SendWithPayload(message, input.Bytes(input.Take<uint8_t>()));
    if (!client.Flush() || !peer->Serve({})) break;
    Require(sessions->pool().used_bytes() <= sessions->pool().capacity_bytes());
    for (const auto& [serial, session] : sessions->sessions()) Require(session.used_bytes() <= kQuota);
  }

  peer.reset();
  while (!sessions->sessions().empty()) sessions->End(sessions->sessions().begin()->second);
  Require(sessions->pool().used_bytes() == 0);
  return 0;
}

}  // namespace farheap::memserver
