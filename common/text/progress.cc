#include "common/text/progress.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/number.h"
#include "common/text/size.h"

namespace farheap {
namespace {

using std::chrono_literals::operator""ms;

constexpr Duration kFirstDraw = 500ms;
constexpr Duration kBetweenDraws = 100ms;
constexpr Duration kFirstLine = 2000ms;
constexpr Duration kBetweenLines = 5000ms;
constexpr size_t kBarWidth = 20;

}  // namespace

bool IsTerminal(int fd) {
  const char* kind = std::getenv("TERM");
  return isatty(fd) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Progress::Progress(std::string step, Unit unit, Time start)
    : step_(std::move(step)),
      unit_(unit),
      start_(start),
      next_(start + (terminal_ ? kFirstDraw : kFirstLine)) {}

void Progress::Update(uint64_t done, uint64_t total, Time now) {
  if (now < next_ || total == 0) return;
  next_ = now + (terminal_ ? kBetweenDraws : kBetweenLines);
  done = std::min(done, total);
  if (!terminal_) return Log(Format("{}: {}", step_, Describe(done, total, now)));
  std::string bar(static_cast<size_t>(static_cast<double>(done) / static_cast<double>(total) * kBarWidth),
                  '#');
  bar.resize(kBarWidth, '.');
  // Wrapping is off meanwhile, or a narrow terminal would scroll at each redraw.
  (void)std::fprintf(stderr, "\r\x1b[?7l%s [%s] %s\x1b[K\x1b[?7h", Printable(step_).c_str(), bar.c_str(),
                     Describe(done, total, now).c_str());
  drawn_ = true;
}

void Progress::Erase() {
  if (drawn_) (void)std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

std::string Progress::Describe(uint64_t done, uint64_t total, Time now) const {
  const auto amount = [this](uint64_t n) {
    return unit_ == Unit::kBytes ? FormatSize(n) : std::to_string(n);
  };
  const double share = static_cast<double>(done) / static_cast<double>(total);
  std::string text = Format("{} of {} ({}%)", amount(done), amount(total), static_cast<int>(share * 100));
  if (share >= 0.01 && done < total) {
    const auto left = std::chrono::ceil<std::chrono::seconds>((now - start_) * ((1 - share) / share));
    text +=
        Format(", about {} left", left.count() < 60 ? Format("{} s", left.count()) : FormatDuration(left));
  }
  return text;
}

}  // namespace farheap
