#pragma once

#include <poll.h>

#include <string_view>

#include "common/arch/raw_syscall.h"
#include "pager/protocol/text_buffer.h"

namespace farheap {

// Writes "farheap: MESSAGE" as one line. The line is dropped if `fd` is a pipe that stays full,
// unless the caller may not poll.
inline void WriteLogLine(int fd, std::string_view message, bool may_poll = true) {
  constexpr int kPatienceMs = 200;
  TextBuffer<1536> line;
  line.Add("farheap: ");
  for (const char c : message) line.Add(static_cast<unsigned char>(c) < ' ' ? '?' : c);
  line.Add('\n');
  pollfd log{.fd = fd, .events = POLLOUT};
  if (!may_poll || RawSyscall(SYS_poll, &log, 1, kPatienceMs) != 0)
    RawSyscall(SYS_write, fd, line.c_str(), line.view().size());
}

}  // namespace farheap
