#include "fabric/key.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include "common/os/fd.h"
#include "common/text/text.h"

namespace farheap::fabric {
namespace {

constexpr std::string_view kHowToMakeOne =
    "make one with '(umask 077; head -c 32 /dev/urandom | base64 >FILE)'";

// Reads until `text` is full or the file ends, so that a pipe serves as well as a file.
Result<size_t> ReadInto(int fd, std::string& text) {
  size_t size = 0;
  while (size < text.size()) {
    const ssize_t count = read(fd, text.data() + size, text.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return SystemError("reading it failed", errno, "name a regular file");
    if (count > 0) size += count;
  }
  return size;
}

Result<Key> ReadKey(int fd, std::string& buffer) {
  const Result<size_t> size = ReadInto(fd, buffer);
  if (!size) return size.error();
  if (*size > Key::kMaxFileBytes) return FormatError(EINVAL, "it is larger than 64 KiB; {}", kHowToMakeOne);
  std::string_view text(buffer.data(), *size);
  if (text.ends_with('\n')) text.remove_suffix(text.ends_with("\r\n") ? 2 : 1);
  return Key::FromText(text);
}

std::string_view OddityOf(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf") || text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "starts with a byte-order mark";
  if (text.ends_with('\n') || text.starts_with('\n') || text.starts_with("\r\n")) return "has a blank line";
  if (Trim(text).data() != text.data()) return "starts with a space";
  return Trim(text).size() != text.size() ? "has a trailing space" : "";
}

}  // namespace

Result<Key> Key::FromText(std::string_view text) {
  if (text.size() < kMinBytes) {
    return FormatError(EINVAL, "the key is too short, with {} bytes where 16 are needed; {}", text.size(),
                       kHowToMakeOne);
  }
  if (sodium_init() < 0) return Error{"libsodium does not start; check that getrandom is allowed"};
  Key key;
  key.oddity_ = OddityOf(text);
  crypto_generichash(key.digest_.data(), key.digest_.size(), reinterpret_cast<const uint8_t*>(text.data()),
                     text.size(), nullptr, 0);
  return key;
}

Result<Key> Key::FromFile(const std::string& path) {
  const std::string step = Format("cannot use key file '{}'", path);
  // Opening a FIFO that nobody writes would otherwise wait for ever.
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat facts{};
  if (!file || fstat(file.get(), &facts) != 0 || fcntl(file.get(), F_SETFL, 0) != 0)
    return SystemError(step, errno, Format("check the path and its owner, or {}", kHowToMakeOne));
  if (S_ISDIR(facts.st_mode)) return SystemError(step, EISDIR, "name the file itself");
  if ((facts.st_mode & (S_IWGRP | S_IROTH | S_IWOTH)) != 0) {
    return FormatError(EPERM,
                       "{}: its permissions let other users write it, or all users read it; run 'chmod 600 "
                       "{}', or 640 to share it with its group",
                       step, path);
  }
  std::string buffer(kMaxFileBytes + 1, '\0');
  Result<Key> key = ReadKey(file.get(), buffer);
  sodium_memzero(buffer.data(), buffer.size());
  if (!key) return FormatError(key.error().code, "{}: {}", step, key.error().message);
  return key;
}

Key::~Key() { sodium_memzero(digest_.data(), digest_.size()); }

}  // namespace farheap::fabric
