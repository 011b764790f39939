#include "host/client/client.h"

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <tuple>

#include "common/base/format.h"
#include "common/net/socket.h"
#include "common/os/poller.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/handshake.h"

namespace farheap {
namespace {

Time InASecond() { return Clock::now() + std::chrono::seconds(1); }

Result<HostClient> Ask(const std::string& path, const HostMessage& request, int descriptor = -1) {
  Result<HostClient> client = HostClient::Connect(path, Clock::now() + kPatienceForRestart);
  // A service that refuses the caller closes at once, and has said why.
  if (client) std::ignore = client->Send(request, descriptor);
  return client;
}

}  // namespace

Result<HostClient> HostClient::Connect(const std::string& path, Time deadline) {
  Result<Fd> socket = ConnectUnix(path, deadline, SOCK_SEQPACKET);
  if (struct stat about{}; !socket && socket.error().code == EACCES && stat(path.c_str(), &about) == 0) {
    const group* admitted = (about.st_mode & S_IWGRP) != 0 ? getgrgid(about.st_gid) : nullptr;
    return Error{Format("the host service admits only root and the group '{0}'; join it with 'sudo adduser "
                        "$USER {0}', and log in again",
                        admitted != nullptr ? admitted->gr_name : kDefaultHostGroup),
                 EPERM};
  }
  if (!socket) {
    return Error{
        Format("cannot reach the host service at {}: {}; start it with 'sudo systemctl start farheap-host'",
               path, socket.error().message),
        socket.error().code};
  }
  // Whoever gets a process's userfaultfd can change its memory.
  const std::optional<ucred> peer = PeerOf(socket->get());
  if (!peer || (peer->uid != 0 && peer->uid != geteuid()))
    return Error{
        Format("the host service at {} is neither root's nor yours; set FARHEAP_HOST to the right one", path),
        EACCES};
  HostClient client;
  client.socket_ = std::move(*socket);
  return client;
}

Status HostClient::Send(const HostMessage& message, int descriptor) const {
  const long error = farheap::Send(fd(), message, {&descriptor, 1});
  return error == 0 ? Status() : SystemError("cannot write to the host service", static_cast<int>(-error));
}

Result<HostMessage> HostClient::Receive(Time deadline, Fd* descriptor) const {
  HostMessage message;
  int passed[1];
  long error = farheap::Receive(fd(), message, passed);
  // If the service has closed with a request unread, that is reported before its last words are.
  if (error == -ECONNRESET || (error == -EAGAIN && WaitFor(fd(), EPOLLIN, deadline)))
    error = farheap::Receive(fd(), message, passed);
  if (error == -ECONNRESET) error = farheap::Receive(fd(), message, passed);
  Fd received(passed[0]);
  if (error == -EAGAIN)
    return Error{"the host service does not answer; see 'systemctl status farheap-host'", ETIMEDOUT};
  if (error != 0) return Error{"the host service has gone; see 'systemctl status farheap-host'", ECONNRESET};
  if (message.kind == HostMessage::kRefused) return Error{std::string(message.reason.view()), EPERM};
  if (descriptor != nullptr) *descriptor = std::move(received);
  return message;
}

std::string HostSocketPath() {
  const char* path = std::getenv("FARHEAP_HOST");
  return path != nullptr && *path != 0 ? path : kDefaultHostSocket;
}

Result<Fd> BorrowDescriptor(const std::string& path, HostMessage::Kind request) {
  const Result<HostClient> client = Ask(path, {.kind = request});
  Fd lent;
  const Result<HostMessage> reply = client ? client->Receive(InASecond(), &lent) : client.error();
  if (!reply) return reply.error();
  return lent;
}

Result<uint64_t> AskBytesOfMappedFile(const std::string& path, pid_t pid, ByteRange mapping) {
  const HostMessage request{
      .kind = HostMessage::kMeasureFile, .mapping_begin = mapping.begin, .mapping_end = mapping.end};
  const Result<HostClient> client = Ask(path, request, OpenProcess(pid).get());
  const Result<HostMessage> reply = client ? client->Receive(InASecond()) : client.error();
  if (!reply) return reply.error();
  return reply->file_bytes;
}

Result<std::vector<HostMessage>> ListPools(const std::string& path) {
  std::vector<HostMessage> pools;
  for (size_t first = 0; pools.size() == first; first += kPoolsInAnAnswer) {
    const Result<HostClient> client = Ask(path, {.kind = HostMessage::kListPools, .jobs = first});
    if (!client) return client.error();
    for (const Time deadline = InASecond();;) {
      const Result<HostMessage> reply = client->Receive(deadline);
      if (!reply) return reply.error();
      if (reply->kind != HostMessage::kPool) break;
      pools.push_back(*reply);
    }
  }
  return pools;
}

}  // namespace farheap
