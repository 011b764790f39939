#include "fabric/session/dial.h"

#include <unistd.h>

#include "common/base/format.h"
#include "common/net/socket.h"
#include "common/os/host_name.h"
#include "common/os/poller.h"
#include "fabric/link/stream_channel.h"
#include "fabric/rdma/verbs_setup.h"

namespace farheap::fabric {
namespace {

std::string DefaultName() {
  return Format("{}[{}] on {}", program_invocation_short_name, getpid(), HostName());
}

Status CheckReply(const wire::Handshake& handshake, const wire::HandshakeReply& verdict,
                  const std::optional<Key>& key) {
  if (verdict.outcome == wire::HandshakeResult::kWrongKey && key && !key->oddity().empty()) {
    return Error{Format("authentication failed: the server refused the key, whose file {}; copy the server's "
                        "file as it is",
                        key->oddity()),
                 EACCES};
  }
  if (verdict.outcome == wire::HandshakeResult::kWrongKey) {
    return Error{"authentication failed: the server refused the key; give both sides the same --key-file",
                 EACCES};
  }
  if (!handshake.Accepts(verdict)) {
    return Error{
        "authentication failed: the server could not prove that it has the key; check its address and its "
        "--key-file",
        EACCES};
  }
  switch (verdict.outcome) {
    case wire::HandshakeResult::kWelcome:
      return {};
    case wire::HandshakeResult::kNoSession:
      return Error{"the server has restarted, or has freed this client's memory after its --grace", ESTALE};
    case wire::HandshakeResult::kSuperseded:
      return Error{"a newer connection has taken the session over", EAGAIN};
    case wire::HandshakeResult::kBusy:
      return Error{"the server has as many clients as it takes; use another, or try later", EBUSY};
    default:
      return UnexpectedMessage();
  }
}

Result<Line> Greet(std::unique_ptr<ControlChannel> channel, Url reached, const ConnectOptions& options,
                   const ClientRole& caller, Time deadline) {
  if (options.reached) *options.reached = true;
  const wire::Hello hello{.purpose = caller.purpose,
                          .traffic_class = options.traffic_class.value_or(0),
                          .nonce = wire::RandomNonce(),
                          .session = caller.identity.public_key(),
                          .epoch = caller.epoch,
                          .name = wire::Text<94>(options.name.empty() ? DefaultName() : options.name)};
  channel->Send(hello);
  const Result<wire::Challenge> challenge = Await<wire::Challenge>(*channel, deadline);
  if (!challenge) return challenge.error();
  if (challenge->has_key != options.key.has_value()) {
    return Error{challenge->has_key
                     ? "authentication failed: the server requires a key; pass its key with --key-file"
                     : "authentication failed: the server has no key; start it with the same --key-file, or "
                       "use none here",
                 EACCES};
  }

  const wire::Handshake handshake(options.key, hello, *challenge);
  channel->Send(handshake.Prove(caller.identity));
  const Result<wire::HandshakeReply> verdict = Await<wire::HandshakeReply>(*channel, deadline);
  if (!verdict) return verdict.error();
  if (const Status judged = CheckReply(handshake, *verdict, options.key); !judged) return judged.error();
  channel->codec().Rekey(handshake.ClientKeys());
  const Result<wire::Message> first = AwaitMessage(*channel, deadline);
  if (!first) return first.error();
  const auto* about = std::get_if<wire::About>(&*first);
  if (about == nullptr) return Error{wire::kEarlierProtocol, EPROTONOSUPPORT};
  const Result<wire::Notice> notice = Await<wire::Notice>(*channel, deadline);
  if (!notice) return notice.error();
  return Line{std::move(channel), std::move(reached), challenge->incarnation, *notice, *about};
}

Result<std::unique_ptr<ControlChannel>> Open(Scheme scheme, const Address& address,
                                             const ConnectOptions& options, const ClientRole& caller,
                                             Time deadline) {
  if (scheme == Scheme::kRdma) {
    Result<std::unique_ptr<VerbsChannel>> channel = ConnectVerbs(
        address, options, [&] { return caller.tickets != nullptr ? caller.tickets->Next() : Ticket(); },
        deadline);
    if (!channel) return channel.error();
    return std::unique_ptr<ControlChannel>(std::move(*channel));
  }
  Result<Fd> socket = ConnectTcp(address, {options.source_address, options.traffic_class}, deadline);
  if (!socket) return socket.error();
  return std::unique_ptr<ControlChannel>(std::make_unique<StreamChannel>(std::move(*socket)));
}

std::string_view CureFor(int code) {
  switch (code) {
    case EPROTONOSUPPORT:
      return "check the port, and run the same version of farheap on both sides";
    case EADDRNOTAVAIL:
      return "give a source address that 'ip address' lists";
    case EACCES:
      return "check the permissions of the socket, or the firewall";
    case ESTALE:
      return "what it held is lost";
    default:
      return "check that a memserver is listening there and that the network lets it through";
  }
}

}  // namespace

Result<Line> Dial(const Url& url, const ConnectOptions& options, const ClientRole& caller, Time deadline) {
  if (url.scheme == Scheme::kShm) {
    Result<Fd> socket = ConnectUnix(url.path, deadline);
    if (!socket) return socket.error();
    return Greet(std::make_unique<StreamChannel>(std::move(*socket), StreamChannel::Descriptors::kAccept),
                 url, options, caller, deadline);
  }
  const Result<std::vector<Address>> addresses = LookUp(url.host, url.port);
  if (!addresses) return addresses.error();
  Error failure;
  auto left = static_cast<int64_t>(addresses->size());
  for (const Address& address : *addresses) {
    // One silent address must not use up the time of the others.
    const Time now = Clock::now();
    Result<std::unique_ptr<ControlChannel>> channel =
        Open(url.scheme, address, options, caller, now + (deadline - now) / left--);
    if (channel)
      return Greet(std::move(*channel), {url.scheme, address.Host(), url.port}, options, caller, deadline);
    failure = channel.error();
  }
  return failure;
}

Result<wire::Message> AwaitMessage(ControlChannel& channel, Time deadline) {
  Status alive;
  while (true) {
    // A server that refuses sends its reason and closes, so look for a message before reporting an error.
    const Result<std::optional<wire::Message>> message = channel.Receive();
    if (!message) return message.error();
    if (*message) return **message;
    if (alive) alive = channel.Flush();
    if (alive) alive = WaitFor(channel.fd(), channel.interest(), deadline);
    if (!alive) return alive.error();
    alive = channel.Fill();
  }
}

Error Explain(std::string_view step, const Url& url, const Error& cause) {
  std::string message = Format("{} {}: {}", step, url.ToString(), cause.message);
  if (cause.message.find("; ") == std::string::npos) message.append("; ").append(CureFor(cause.code));
  return {message, cause.code};
}

}  // namespace farheap::fabric
