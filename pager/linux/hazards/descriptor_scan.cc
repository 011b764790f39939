#include "pager/linux/hazards/descriptor_scan.h"

#include <fcntl.h>
#include <linux/tls.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <thread>

#include "common/text/text.h"
#include "pager/linux/proc/process_scan.h"
#include "pager/protocol/kernel_release.h"
#include "pager/protocol/unsafe_descriptors.h"

namespace farheap {
namespace {

using enum Clearance::Verdict;

constexpr int kTriesForBusyRing = 2000;
constexpr Duration kWaitForBusyRing = std::chrono::microseconds(200);
constexpr std::string_view kCure = "pass --assume-no-refused-facilities if it uses none";

// A device decrypts after the receive has let go of the socket. The processor does so at once.
bool DevicesMayDecrypt() {
  static const bool may = [] {
    const std::vector<ProcFields> algorithms = ReadCryptoAlgorithms();
    return algorithms.empty() || std::ranges::any_of(algorithms, [](const ProcFields& algorithm) {
             const std::string_view driver = algorithm.Text("driver");
             const std::string_view name = algorithm.Text("name");
             const bool for_tls =
                 name.starts_with("gcm(") || name.starts_with("ccm(") || name.starts_with("rfc7539(");
             return for_tls && algorithm.Text("async") == "yes" &&
                    driver.find("aesni") == std::string::npos && driver.find("vaes") == std::string::npos;
           });
  }();
  return may;
}

bool ServesFuse(std::string_view path) { return path.ends_with("/dev/fuse") || path.ends_with("/dev/cuse"); }

Clearance CannotExamine(const Error& error) {
  return {kNotNow,
          Format("the pager cannot examine its descriptors: {}; {}", WithoutCure(error.message), kCure)};
}

}  // namespace

Clearance DescriptorScan::Run(bool may_wait) {
  may_wait_ = may_wait;
  Result<std::vector<OpenDescriptor>> descriptors = subject_.thread.Descriptors();
  if (!descriptors && !subject_.has_hazards()) return {};
  // A thread that is ending shows no descriptors, or refuses to.
  const auto has_ended = [&] { return !subject_.thread.Status().Number("VmRSS"); };
  if (!descriptors) return has_ended() ? Clearance{kNotNow} : CannotExamine(descriptors.error());
  if (descriptors->empty() && has_ended()) return {kNotNow};
  descriptors_ = std::move(*descriptors);
  for (const OpenDescriptor& descriptor : descriptors_) {
    Clearance clearance = Examine(descriptor);
    blocked_since_ = Time::max();
    if (clearance.verdict != kSafe)
      return clearance.verdict == kNotNow && has_ended() ? Clearance{kNotNow} : clearance;
  }
  return {};
}

Clearance DescriptorScan::Examine(const OpenDescriptor& descriptor) {
  const std::string& target = descriptor.target;
  if (ServesFuse(target)) return {kNever, "it serves a FUSE file system"};
  if (target.find("/proc/") != std::string::npos && target.ends_with("/pagemap"))
    return {kNotNow, "it has /proc/PID/pagemap open, which can show a page that is leaving as never touched"};
  if (target.starts_with("/") && subject_.mounts->has_unpinned()) return ExamineFile(descriptor);
  if (target.starts_with("socket:") && subject_.tls_in_use) return ExamineSocket(descriptor);
  if (target == "anon_inode:[io_uring]" && subject_.has_hazards()) return ExamineRing(descriptor);
  return {};
}

Clearance DescriptorScan::ExamineFile(const OpenDescriptor& descriptor) {
  const ProcFields info = subject_.thread.DescriptorInfo(descriptor.number);
  // It may have been closed meanwhile.
  if (info.empty()) return {subject_.thread.DescriptorTarget(descriptor.number) ? kNotNow : kSafe};
  const long flags = std::strtol(std::string(info.Text("flags")).c_str(), nullptr, 8);
  const uint64_t mount = info.Number("mnt_id").value_or(0);
  if (subject_.mounts->Pins(mount) || (flags & O_PATH) != 0 || (flags & O_ACCMODE) == O_WRONLY) return {};
  Clearance unsafe{kNever, "it holds a file with direct I/O on a file system that does not pin pages"};
  if (ReadsDirectly(flags)) return unsafe;
  if (!subject_.mounts->IsFuse(mount)) return {};
  if (!may_wait_) return {kNotYet};
  const Result<Fd> copy = Copy(descriptor);
  if (!copy) return copy.error().code == EBADF ? Clearance() : CannotExamine(copy.error());
  return IsUnsafeFuseFile(copy->get(), false) ? unsafe : Clearance();
}

Clearance DescriptorScan::ExamineSocket(const OpenDescriptor& descriptor) {
  char protocol[32] = {};
  const std::string path = subject_.thread.Path(Format("fd/{}", descriptor.number));
  if (getxattr(path.c_str(), "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
      !std::string_view(protocol).starts_with("TCP"))
    return {};
  if (!may_wait_) return {kNotYet};
  const Result<Fd> copy = Copy(descriptor);
  if (!copy) return copy.error().code == EBADF ? Clearance() : CannotExamine(copy.error());
  // This takes the socket's lock, which a receive holds for as long as it holds the program's pages.
  tls_crypto_info keys{};
  socklen_t size = sizeof keys;
  if (getsockopt(copy->get(), kSocketLevelTls, TLS_RX, &keys, &size) != 0 || !DevicesMayDecrypt()) return {};
  return {kNever, "it receives through kernel TLS, and this host has a device that may decrypt for it"};
}

// A ring can hold a file that has no descriptor.
Clearance DescriptorScan::ExamineRing(const OpenDescriptor& descriptor) {
  static const bool lists_empty_places = KernelIsBefore6(15);
  blocked_since_ = Clock::now();
  for (int i = 0; i < kTriesForBusyRing; ++i) {
    const std::optional<RingFiles> files = subject_.thread.FilesOfRing(descriptor.number);
    if (files && (files->places == 0 || !files->names.empty() || !lists_empty_places)) {
      if (std::ranges::none_of(files->names,
                               [this](const std::string& name) { return IsUnsafeRingFile(name); }))
        return {};
      return {kNotNow, Format("it has a file in an io_uring that the pager cannot examine; {}", kCure)};
    }
    if (subject_.thread.DescriptorTarget(descriptor.number).value_or("") != descriptor.target) return {};
    if (!may_wait_) return {kNotYet};
    std::this_thread::sleep_for(kWaitForBusyRing);
  }
  return {kNotNow, Format("it keeps an io_uring too busy for the pager to examine; {}", kCure)};
}

bool DescriptorScan::IsUnsafeRingFile(const std::string& name) const {
  const auto is_same = [&](const OpenDescriptor& open) {
    return open.target == name || open.target.ends_with('/' + name);
  };
  if (name == "<none>" || std::ranges::any_of(descriptors_, is_same)) return false;
  if (name.starts_with("socket:") || name == "TCP" || name == "TCPv6") return subject_.tls_in_use;
  if (name.starts_with("/")) return ServesFuse(name) || !subject_.mounts->PinsAt(name);
  // Pipes, other sockets and anonymous inodes.
  if (name.empty() || name.starts_with("UDP") || name.starts_with("UNIX") || name.ends_with("]"))
    return false;
  return name == "fuse" || subject_.mounts->has_unpinned();
}

Result<Fd> DescriptorScan::Copy(const OpenDescriptor& descriptor) {
  if (!subject_.may_copy) return Error{"its seccomp filter forbids that", EPERM};
  if (!process_) process_ = OpenProcess(subject_.pid);
  blocked_since_ = Clock::now();
  Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, process_.get(), descriptor.number, 0)));
  if (copy) return copy;
  Error error = SystemError("pidfd_getfd");
  // The call fails in the same way if the first thread has exited.
  if (error.code == EBADF &&
      subject_.thread.DescriptorTarget(descriptor.number).value_or("") == descriptor.target)
    error.code = ESRCH;
  return error;
}

}  // namespace farheap
