#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "pager/protocol/core_limit.h"
#include "pager/protocol/text_buffer.h"

namespace farheap {

// Its value is the job's credentials, its JobFacts and its flags. A late process starts a new pager from
// those.
inline constexpr char kJobVariable[] = "FARHEAP_JOB";
inline constexpr size_t kMaxJobText = 32768;

// A pager listens on both: an abstract address survives chroot, and a path a new network namespace.
enum class SocketKind : uint8_t { kAbstract, kPath };

struct SocketAddress {
  sockaddr_un address;
  socklen_t size;
};

// What a process needs to join its job.
struct JobCredentials {
  static constexpr size_t kTextSize = 64;

  uint64_t name;  // Public.
  uint64_t agent_secret;
  uint64_t pager_secret;  // Anybody can bind the address of a pager that has gone.
  uint64_t budget_bytes;

  // Reads the start of `text`.
  static std::optional<JobCredentials> Parse(std::string_view text);
  TextBuffer<kTextSize + 1> Text() const;
  SocketAddress Address(SocketKind listener) const;
  // A file there tells later processes that the job was detached, so that they start no pager.
  TextBuffer<64> DetachedPath() const;
  // Names the job's channels, and so shows in /proc/PID/maps of each process that depends on the pager.
  TextBuffer<32> MemoryName() const;
  // A process that has farheap's library maps a page of it at this file offset, far past its end. That shows
  // in /proc/PID/maps, and unlike the environment it survives a change of the process's title. It gives away
  // neither secret.
  uint64_t MarkOffset() const { return ((agent_secret ^ pager_secret) >> 15U | uint64_t{1} << 49U) << 12U; }
};

// What else a process has to know about its job before it has attached.
struct JobFacts {
  static constexpr size_t kTextSize = 64;

  uint64_t pager = 0;         // Its pid.
  uint64_t reporter = 0;      // The pid of the process that says when it exits, so that --stats is written.
  CoreLimit core_limit;       // Of the process that has passed the variable on.
  bool filter_kills = false;  // That process has a seccomp filter under which no first agent can start.

  // All zeros if the value of the job's variable has none.
  static JobFacts Parse(std::string_view variable);
  TextBuffer<kTextSize + 1> Text() const;
};

}  // namespace farheap
