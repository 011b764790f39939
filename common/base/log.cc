#include "common/base/log.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace farheap {
namespace {

constexpr std::chrono::milliseconds kMoment(250);

std::string_view log_name = "farheap";
std::atomic<bool> with_time = false;

std::string TimeText() {
  const time_t now = time(nullptr);
  tm parts{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%FT%TZ ", gmtime_r(&now, &parts));
  return text.data();
}

void WriteLine(std::string_view message) {
  const std::string line =
      std::string(log_name) + ": " + (with_time ? TimeText() : "") + Printable(message) + "\n";
  while (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

// A thread writes the lines, and exists only while there are some.
class LineQueue {
 public:
  void Add(std::string_view message) {
    std::unique_lock lock(mutex_);
    if (lines_.size() == kMaxLines) {
      ++dropped_;
      return;
    }
    lines_.emplace_back(message);
    if (writing_) return;
    try {
      std::thread([this] { WriteAll(); }).detach();
    } catch (const std::system_error&) {
      for (; !lines_.empty() && LogIsReady(); lines_.pop_front()) WriteLine(lines_.front());
      return;
    }
    writing_ = true;
    // So the line normally comes out before whatever its caller does next.
    idle_.wait_for(lock, kMoment, [this] { return !writing_; });
  }

  void AwaitEmpty() {
    std::unique_lock lock(mutex_);
    idle_.wait_for(lock, std::chrono::seconds(5), [this] { return !writing_; });
  }

 private:
  static constexpr size_t kMaxLines = 256;

  void WriteAll() {
    std::unique_lock lock(mutex_);
    while (!lines_.empty()) {
      std::deque<std::string> lines = std::exchange(lines_, {});
      if (dropped_ > 0)
        lines.push_back(std::to_string(std::exchange(dropped_, 0)) +
                        " lines were dropped while the log was full");
      lock.unlock();
      for (const std::string& line : lines) WriteLine(line);
      lock.lock();
    }
    writing_ = false;
    idle_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::string> lines_;
  size_t dropped_ = 0;
  bool writing_ = false;
};

// Never destroyed, because its thread may outlive main.
std::atomic<LineQueue*> queue = nullptr;

// Besides the control characters, these are the ones that break a line or change the direction of the text.
bool ActsOnTerminal(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

// The bytes of the first character, or zero if that is not well-formed UTF-8 or acts on a terminal.
size_t PrintableLength(std::string_view text) {
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t ones = std::countl_one(first);
  if (ones == 1 || ones > 4 || ones > text.size()) return 0;
  char32_t code = first & (0x7fU >> ones);
  for (size_t i = 1; i < ones; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  const bool well_formed = code >= kLeast[ones] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return well_formed && !ActsOnTerminal(code) ? std::max<size_t>(ones, 1) : 0;
}

void AppendEscaped(char c, std::string& out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const auto byte = static_cast<unsigned char>(c);
  out += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 15U]};
}

}  // namespace

void SetLogName(std::string_view name) { log_name = name; }

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) AppendEscaped(text[0], out);
    out += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

void Log(std::string_view message) {
  if (queue == nullptr) return WriteLine(message);
  queue.load()->Add(message);
}

void LogWithoutBlocking() {
  if (queue != nullptr) return;
  queue = new LineQueue;
  std::atexit([] { queue.load()->AwaitEmpty(); });
}

void LogTimeToFile() {
  struct stat facts{};
  with_time = fstat(STDERR_FILENO, &facts) == 0 && S_ISREG(facts.st_mode);
}

bool LogIsReady() {
  pollfd log{.fd = STDERR_FILENO, .events = POLLOUT};
  return poll(&log, 1, kMoment.count()) != 0;
}

}  // namespace farheap
