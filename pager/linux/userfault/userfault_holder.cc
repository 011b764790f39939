#include "pager/linux/userfault/userfault_holder.h"

#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "pager/linux/event_source.h"
#include "pager/linux/userfault/userfault.h"
#include "pager/protocol/handshake.h"
#include "pager/protocol/uffd_abi.h"

namespace farheap {
namespace {

// The smallest default buffer of a socket takes twice as many.
constexpr size_t kMostMessages = 128;
// A process other than root's cannot pass descriptors while its user has more in sockets than it may open,
// which is usually 1024.
constexpr size_t kMostForOrdinaryUser = 400;
size_t held_in_all = 0;

}  // namespace

bool UserfaultHolder::Hold(int userfault) {
  if (held_.contains(userfault)) return true;
  if (!sockets_[1] || (held_in_all >= kMostForOrdinaryUser && geteuid() != 0)) return false;
  if (messages_ >= kMostMessages) Repack();
  if (Send(sockets_[1].get(), char{}, {&userfault, 1}) != 0) return false;
  ++messages_;
  ++held_in_all;
  held_.insert(userfault);
  return true;
}

void UserfaultHolder::Release(int userfault) {
  if (held_.erase(userfault) == 0) return;
  --held_in_all;
  if (++released_ < 8 + held_.size() / 8) return;
  CloseEndedGates();
  Repack();
}

void UserfaultHolder::ReleaseAll() {
  DropMessages(messages_);
  sockets_ = {};
  held_in_all -= std::exchange(held_, {}).size();
  for (const auto& [number, gate] : gates_) poller_.Remove(number);
  gates_.clear();
}

void UserfaultHolder::Repack() {
  const size_t old_messages = messages_;
  const std::vector<int> all(held_.begin(), held_.end());
  for (size_t at = 0; at < all.size(); at += kKernelsMostDescriptors, ++messages_) {
    const auto part = std::span(all).subspan(at, std::min(all.size() - at, kKernelsMostDescriptors));
    if (Send(sockets_[1].get(), char{}, part) != 0) return;
  }
  DropMessages(old_messages);
  released_ = 0;
}

void UserfaultHolder::DropMessages(size_t count) {
  // With no room for them, the kernel closes a message's descriptors.
  for (char byte = 0; count > 0; --count, --messages_) recv(sockets_[0].get(), &byte, 1, MSG_DONTWAIT);
}

void UserfaultHolder::CloseEndedGates() {
  std::erase_if(gates_, [this](const std::pair<const int, Fd>& gate) {
    if (Userfault::InUse(gate.first)) return false;
    poller_.Remove(gate.first);
    held_in_all -= held_.erase(gate.first);
    return true;
  });
}

Status UserfaultHolder::AddGate(Fd gate) {
  const int number = gate.get();
  gates_[number] = std::move(gate);
  Hold(number);
  return poller_.Add(number, EventSource{EventSource::kGate, static_cast<uint32_t>(number)}.token());
}

Status UserfaultHolder::OpenGate(int gate) {
  uffd_msg message{};
  if (read(gate, &message, sizeof message) < 0)
    return errno == EAGAIN ? Status() : SystemError("the pager cannot follow a fork");
  return message.event == UFFD_EVENT_FORK ? AddGate(Fd(static_cast<int>(message.arg.fork.ufd))) : Status();
}

}  // namespace farheap
