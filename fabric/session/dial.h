#pragma once

#include <memory>

#include "common/base/clock.h"
#include "fabric/link/channel.h"
#include "fabric/options.h"
#include "fabric/rdma/domains.h"
#include "fabric/url.h"
#include "fabric/wire/handshake.h"

// The client's side of reaching a server and proving itself. Everything here blocks until a deadline.
namespace farheap::fabric {

// Which client connects, and for what.
struct ClientRole {
  wire::Purpose purpose;
  const wire::Identity& identity;
  uint64_t epoch = 0;
  TicketChain* tickets = nullptr;  // Of the session, if there is one.
};

// A channel on which both sides have proved themselves.
struct Line {
  std::unique_ptr<ControlChannel> channel;  // A VerbsChannel for rdma://, or else a StreamChannel.
  Url reached;                              // By address.
  uint64_t incarnation = 0;
  wire::Capacity capacity;
  wire::About about;
};

// Tries each of the host's addresses in turn.
Result<Line> Dial(const Url& url, const ConnectOptions& options, const ClientRole& caller, Time deadline);

// Sends what is queued and waits for the next message.
Result<wire::Message> AwaitMessage(ControlChannel& channel, Time deadline);

template <typename Expected>
Result<Expected> Await(ControlChannel& channel, Time deadline) {
  const Result<wire::Message> message = AwaitMessage(channel, deadline);
  if (!message) return message.error();
  if (const auto* expected = std::get_if<Expected>(&*message)) return *expected;
  return UnexpectedMessage();
}

// Makes a whole line of a cause: "STEP URL: CAUSE; CURE".
Error Explain(std::string_view step, const Url& url, const Error& cause);

}  // namespace farheap::fabric
