#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/workers.h"
#include "fabric/key.h"

namespace farheap::fabric {

// Whose memory a session holds, as its client states it. The texts may hold any bytes.
struct Owner {
  std::string host;
  std::string user;
  std::string program;  // Without its arguments, which may hold secrets.
  uint32_t pid = 0;     // Zero if the client has said nothing.
};

// How to reach a server.
struct ConnectOptions {
  std::optional<Key> key;
  // What a server's status and a blocked drain call this client. Empty means "PROGRAM[PID] on HOST".
  std::string name;
  // The longest that connecting may block, DNS aside.
  Duration timeout = std::chrono::seconds(5);
  // How long a server may leave open operations without any answer. See Connection::Poll.
  Duration silence = std::chrono::seconds(2);
  // The IP header's whole traffic class byte, which is four times the DSCP. Both directions carry it.
  std::optional<uint8_t> traffic_class;
  // A local IP address to connect from, which also picks the RDMA device. Empty follows the routes.
  std::string source_address;
  Owner owner;
  // They do the copies over shm. Connecting makes none, so only the thread that polls ever calls them.
  Workers* workers = &Workers::OfCallingThread();
  // If this is set, Resume stores the time there whenever the server hands a slab back.
  std::shared_ptr<std::atomic<Time>> progress;
  // If this is set, it becomes true once a stream to the server is open, whether or not the server answers.
  std::shared_ptr<std::atomic<bool>> reached;
};

}  // namespace farheap::fabric
