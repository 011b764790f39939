#pragma once

#include <memory>
#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "swap/settings.h"

namespace farheap::swap {

// The daemon's end of the process that turns the kernel's device on and off. Both wait for the device and for
// memory, so the daemon cannot do them itself. Besides, the OOM killer takes whoever calls swapoff first.
//
// If the daemon dies, that process turns the device off, so that the kernel writes no more to it.
class SwapSwitch {
 public:
  enum class News : char {
    kConnected,  // With the device, as text. It is not on yet.
    kOn,
    kStaysOn,  // With the reason. It is tried again until it is off.
    kFailed,   // With the reason. There is no device.
    kOff,
    kGone,  // Somebody has killed the process. The device may still be on.
  };
  struct Message {
    News news;
    std::string text;
  };

  // Call before any thread is started.
  static Result<std::unique_ptr<SwapSwitch>> Start(const SwapSettings& settings);

  // Returns the socket on which the kernel will send its requests.
  Fd TurnOn();
  void TurnOff();
  // Readable when there is a message.
  int fd() const { return orders_.get(); }
  Message Hear() const;

 private:
  Fd orders_;
  Fd requests_;
};

}  // namespace farheap::swap
