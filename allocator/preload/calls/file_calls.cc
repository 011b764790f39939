// libc's functions that can give a process a descriptor which is unsafe to page with.

// The fortified versions would clash with the definitions here.
#undef _FORTIFY_SOURCE

#include "allocator/preload/calls/file_calls.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "allocator/preload/loader/next.h"
#include "allocator/runtime/descriptors.h"
#include "allocator/runtime/mappings.h"

namespace farheap {
namespace {

constinit Next<int(const char*, int, ...)> next_open("open");
constinit Next<int(const char*, int, ...)> next_open64("open64");
constinit Next<int(int, const char*, int, ...)> next_openat("openat");
constinit Next<int(int, const char*, int, ...)> next_openat64("openat64");
constinit Next<int(int, const char*, const open_how*, size_t)> next_openat2("openat2");
constinit Next<FILE*(const char*, const char*)> next_fopen("fopen");
constinit Next<FILE*(const char*, const char*)> next_fopen64("fopen64");
constinit Next<FILE*(const char*, const char*, FILE*)> next_freopen("freopen");
constinit Next<FILE*(const char*, const char*, FILE*)> next_freopen64("freopen64");
constinit Next<int(const char*, int)> next_open_2("__open_2");
constinit Next<int(const char*, int)> next_open64_2("__open64_2");
constinit Next<int(int, const char*, int)> next_openat_2("__openat_2");
constinit Next<int(int, const char*, int)> next_openat64_2("__openat64_2");
constinit Next<int(char*, int)> next_mkostemp("mkostemp");
constinit Next<int(char*, int)> next_mkostemp64("mkostemp64");
constinit Next<int(char*, int, int)> next_mkostemps("mkostemps");
constinit Next<int(char*, int, int)> next_mkostemps64("mkostemps64");
constinit Onward onward_pidfd_getfd("pidfd_getfd");
constinit Next<int(int, file_handle*, int)> next_open_by_handle_at("open_by_handle_at");
constinit Next<decltype(fcntl)> next_fcntl("fcntl");
constinit Next<decltype(fcntl64)> next_fcntl64("fcntl64");
constinit Next<decltype(setsockopt)> next_setsockopt("setsockopt");
constinit Next<decltype(recvmsg)> next_recvmsg("recvmsg");
constinit Next<decltype(recvmmsg)> next_recvmmsg("recvmmsg");

int Fail(int error) {
  errno = error;
  return -1;
}

// Closes a descriptor that is refused, and returns the errno value.
int Screen(long fd, const char* path, long flags) {
  const int error = fd >= 0 ? CheckOpened(static_cast<int>(fd), path, static_cast<int>(flags)) : 0;
  if (error != 0) RawSyscall(SYS_close, fd);
  return error;
}

int Opened(int fd, const char* path, int flags) {
  const int error = Screen(fd, path, flags);
  return error == 0 ? fd : Fail(error);
}

FILE* Opened(FILE* stream, const char* path) {
  const int error =
      stream != nullptr && stream->_fileno >= 0 ? CheckOpened(stream->_fileno, path, O_RDONLY) : 0;
  if (error == 0) return stream;
  std::fclose(stream);
  errno = error;
  return nullptr;
}

FILE* Reopen(decltype(freopen)* reopen, const char* path, const char* mode, FILE* stream) {
  if (reopen(path, mode, stream) == nullptr) return nullptr;
  const int error = CheckOpened(stream->_fileno, path, O_RDONLY);
  if (error == 0) return stream;
  reopen("", mode, stream);  // Fails, and closes the stream as a failure does.
  errno = error;
  return nullptr;
}

int Created(int fd, int flags) {
  CheckTakenDescriptor((flags & O_DIRECT) != 0 ? fd : -1);
  return fd;
}

int Control(Next<decltype(fcntl)>& next, int fd, int command, long argument) {
  const int error = command == F_SETFL ? CheckNewFlags(fd, static_cast<int>(argument)) : 0;
  return error == 0 ? next.get()(fd, command, argument) : Fail(error);
}

}  // namespace

long CallOnDescriptor(long number, const Arguments& a, Onward& onward) {
  const auto as_int = [&](size_t i) { return static_cast<int>(a[i]); };
  const auto as_path = [&](size_t i) { return reinterpret_cast<const char*>(a[i]); };
  int error = 0;
  if (number == SYS_fcntl && as_int(1) == F_SETFL) error = CheckNewFlags(as_int(0), as_int(2));
  if (number == SYS_setsockopt) error = CheckSocketOption(as_int(1), as_int(2));
  const long result = error == 0 ? onward(number, a) : -error;
  if (result < 0) return result;
  if (number == SYS_recvmsg) CheckReceivedDescriptors(*reinterpret_cast<msghdr*>(a[1]));
  for (long i = 0; number == SYS_recvmmsg && i < result; ++i)
    CheckReceivedDescriptors(reinterpret_cast<mmsghdr*>(a[1])[i].msg_hdr);
  if (number == SYS_pidfd_getfd) CheckTakenDescriptor(static_cast<int>(result));
  if (number == SYS_open_by_handle_at) error = Screen(result, nullptr, a[2]);
  if (number == SYS_open) error = Screen(result, as_path(0), a[1]);
  if (number == SYS_openat) error = Screen(result, as_path(1), a[2]);
  if (number == SYS_openat2)
    error = Screen(result, as_path(1), static_cast<long>(reinterpret_cast<const open_how*>(a[2])->flags));
  return error == 0 ? result : -error;
}

}  // namespace farheap

using farheap::Created;
using farheap::Opened;
using farheap::Reopen;

// The argument after `last`. Where the caller gave none it is whatever the register held, and goes unused.
#define FARHEAP_READ_OPTIONAL(name, last) \
  va_list rest;                           \
  va_start(rest, last);                   \
  const long name = va_arg(rest, long);   \
  va_end(rest)

extern "C" {

int open(const char* path, int flags, ...) {
  FARHEAP_READ_OPTIONAL(mode, flags);
  return Opened(farheap::next_open.get()(path, flags, mode), path, flags);
}

int open64(const char* path, int flags, ...) {
  FARHEAP_READ_OPTIONAL(mode, flags);
  return Opened(farheap::next_open64.get()(path, flags, mode), path, flags);
}

int openat(int directory, const char* path, int flags, ...) {
  FARHEAP_READ_OPTIONAL(mode, flags);
  return Opened(farheap::next_openat.get()(directory, path, flags, mode), path, flags);
}

int openat64(int directory, const char* path, int flags, ...) {
  FARHEAP_READ_OPTIONAL(mode, flags);
  return Opened(farheap::next_openat64.get()(directory, path, flags, mode), path, flags);
}

// libc has it from glibc 2.43.
int openat2(int directory, const char* path, const open_how* how, size_t size) {
  auto* next = farheap::next_openat2.get();
  const auto fd = static_cast<int>(
      next != nullptr ? next(directory, path, how, size)
                      : farheap::WithErrno(farheap::RawSyscall(SYS_openat2, directory, path, how, size)));
  return fd < 0 ? fd : Opened(fd, path, static_cast<int>(how->flags));
}

// NOLINTBEGIN(bugprone-reserved-identifier): what a program that was built with _FORTIFY_SOURCE calls.
int __open_2(const char* path, int flags) {
  return Opened(farheap::next_open_2.get()(path, flags), path, flags);
}
int __open64_2(const char* path, int flags) {
  return Opened(farheap::next_open64_2.get()(path, flags), path, flags);
}
int __openat_2(int directory, const char* path, int flags) {
  return Opened(farheap::next_openat_2.get()(directory, path, flags), path, flags);
}
int __openat64_2(int directory, const char* path, int flags) {
  return Opened(farheap::next_openat64_2.get()(directory, path, flags), path, flags);
}
// NOLINTEND(bugprone-reserved-identifier)

FILE* fopen(const char* path, const char* mode) {
  return Opened(farheap::next_fopen.get()(path, mode), path);
}
FILE* fopen64(const char* path, const char* mode) {
  return Opened(farheap::next_fopen64.get()(path, mode), path);
}

FILE* freopen(const char* path, const char* mode, FILE* stream) {
  return Reopen(farheap::next_freopen.get(), path, mode, stream);
}
FILE* freopen64(const char* path, const char* mode, FILE* stream) {
  return Reopen(farheap::next_freopen64.get(), path, mode, stream);
}

int mkostemp(char* name, int flags) { return Created(farheap::next_mkostemp.get()(name, flags), flags); }
int mkostemp64(char* name, int flags) { return Created(farheap::next_mkostemp64.get()(name, flags), flags); }
int mkostemps(char* name, int suffix, int flags) {
  return Created(farheap::next_mkostemps.get()(name, suffix, flags), flags);
}
int mkostemps64(char* name, int suffix, int flags) {
  return Created(farheap::next_mkostemps64.get()(name, suffix, flags), flags);
}

int open_by_handle_at(int mount, file_handle* handle, int flags) {
  return Opened(farheap::next_open_by_handle_at.get()(mount, handle, flags), nullptr, flags);
}

int pidfd_getfd(int pidfd, int fd, unsigned flags) noexcept {
  return static_cast<int>(farheap::WithErrno(
      farheap::CallOnDescriptor(SYS_pidfd_getfd, {pidfd, fd, flags}, farheap::onward_pidfd_getfd)));
}

int fcntl(int fd, int command, ...) {
  FARHEAP_READ_OPTIONAL(argument, command);
  return farheap::Control(farheap::next_fcntl, fd, command, argument);
}

int fcntl64(int fd, int command, ...) {
  FARHEAP_READ_OPTIONAL(argument, command);
  return farheap::Control(farheap::next_fcntl64, fd, command, argument);
}

int setsockopt(int fd, int level, int option, const void* value, socklen_t size) noexcept {
  const int error = farheap::CheckSocketOption(level, option);
  return error == 0 ? farheap::next_setsockopt.get()(fd, level, option, value, size) : farheap::Fail(error);
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const ssize_t size = farheap::next_recvmsg.get()(fd, message, flags);
  if (size >= 0) farheap::CheckReceivedDescriptors(*message);
  return size;
}

int recvmmsg(int fd, mmsghdr* messages, unsigned most, int flags, timespec* timeout) {
  const int count = farheap::next_recvmmsg.get()(fd, messages, most, flags, timeout);
  for (int i = 0; i < count; ++i) farheap::CheckReceivedDescriptors(messages[i].msg_hdr);
  return count;
}
}
