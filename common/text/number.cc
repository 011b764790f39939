#include "common/text/number.h"

#include <charconv>

#include "common/text/text.h"

namespace farheap {
namespace {

std::string ThreeDigits(double value) {
  if (value < 9.995) return FormatFixed(value, 2);
  return FormatFixed(value, value < 99.95 ? 1 : 0);
}

std::string TwoUnits(int64_t count, char large, char small) {
  return Format("{}{}{:02}{}", count / 60, large, count % 60, small);
}

}  // namespace

Result<uint64_t> ParseCount(std::string_view text, uint64_t least, uint64_t most) {
  const std::string_view digits = Trim(text);
  uint64_t count = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), count);
  if (failure != std::errc() || end != digits.end() || count < least || count > most) {
    const std::string range =
        most == UINT64_MAX ? Format("of at least {}", least) : Format("from {} to {}", least, most);
    return FormatError(EINVAL, "{} is not a whole number {}", Quoted(text), range);
  }
  return count;
}

Result<Duration> ParseSeconds(std::string_view text) {
  constexpr double kYear = 365.0 * 24 * 3600;
  std::string_view digits = Trim(text);
  if (digits.find(',') != std::string_view::npos) {
    return Error{Quoted(text) + " has a comma; write seconds with a decimal point, as in 1.5", EINVAL};
  }
  if (digits.ends_with('s') || digits.ends_with('S')) digits = Trim(digits.substr(0, digits.size() - 1));
  double seconds = 0;
  const auto [end, failure] =
      std::from_chars(digits.begin(), digits.end(), seconds, std::chars_format::fixed);
  const bool in_range = seconds >= 0 && seconds <= kYear;
  if (failure != std::errc() || end != digits.end() || !in_range) {
    return FormatError(EINVAL, "{} is not a number of seconds from 0 to a year; write it like 30 or 0.5",
                       Quoted(text));
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::string FormatFixed(double value, int decimals) { return Format("{:.{}f}", value, decimals); }

std::string FormatCount(double count) {
  if (count < 999.5) return FormatFixed(count, 0);
  for (const char prefix : {'k', 'M', 'G'}) {
    count /= 1000;
    if (count < 999.5) return ThreeDigits(count) + prefix;
  }
  return ThreeDigits(count / 1000) + 'T';
}

std::string FormatDuration(Duration duration) {
  const int64_t nanoseconds = std::chrono::nanoseconds(duration).count();
  if (nanoseconds < 1000) return Format("{} ns", nanoseconds);
  const double microseconds = static_cast<double>(nanoseconds) / 1e3;
  if (microseconds < 999.5) return ThreeDigits(microseconds) + " us";
  if (microseconds < 999.5e3) return ThreeDigits(microseconds / 1e3) + " ms";
  const int64_t seconds = nanoseconds / 1'000'000'000;
  if (seconds < 60) return ThreeDigits(microseconds / 1e6) + " s";
  return seconds < 3600 ? TwoUnits(seconds, 'm', 's') : TwoUnits(seconds / 60, 'h', 'm');
}

}  // namespace farheap
