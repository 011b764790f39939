#include "common/text/size.h"

#include <optional>

#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";
constexpr uint64_t kLargest = INT64_MAX;

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<uint64_t> UnitBytes(std::string_view typed) {
  const std::string unit = Lowercase(typed);
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const size_t power = Lowercase(kPrefixes).find(unit[0]);
  const std::string_view rest = std::string_view{unit}.substr(1);
  if (power == std::string::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) return {};
  return uint64_t{1} << (10 * (power + 1));
}

// Long multiplication from the last digit, which is exact where a double is not.
uint64_t FractionOf(uint64_t unit, std::string_view digits) {
  uint64_t carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry = (static_cast<uint64_t>(*digit - '0') * unit + carry) / 10;
  }
  return carry;
}

Error NotASize(std::string_view text, std::string_view why) {
  return {Format("{} is not a size: {}", Quoted(text), why), EINVAL};
}

}  // namespace

Result<uint64_t> ParseSize(std::string_view text) {
  std::string_view rest = Trim(text);
  if (rest.find(',') != std::string_view::npos) {
    return NotASize(text, "it has a comma (','); use a decimal point and no separators, as in 1.5G or 1500M");
  }
  if (rest.starts_with('-')) return NotASize(text, "it is negative; write it like 512M or 1.5G");
  const std::string_view whole = TakeDigits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = TakeDigits(rest);
  }
  if (whole.empty() && fraction.empty())
    return NotASize(text, "it does not start with a number; write it like 512M or 1.5G");
  const std::optional<uint64_t> unit = UnitBytes(Trim(rest));
  if (!unit) return NotASize(text, Quoted(Trim(rest)) + " is no unit; use K, M, G or T, as in 512M or 1.5G");
  if (*unit == 1 && !fraction.empty())
    return NotASize(text, "it is a fraction of a byte; add a unit, as in 1.5G");

  const Result<uint64_t> count = ParseCount(whole.empty() ? "0" : whole, 0, kLargest / *unit);
  if (!count) return NotASize(text, "it is too large; give less than 8 EiB");
  return *count * *unit + FractionOf(*unit, fraction);
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return Format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  size_t power = 0;
  for (; value >= 1023.5; ++power) value /= 1024;
  std::string number = FormatFixed(value, value < 100 ? 1 : 0);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return Format("{} {}iB", number, kPrefixes[power]);
}

}  // namespace farheap
