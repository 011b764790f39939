#include "common/text/text.h"

#include <algorithm>
#include <array>

namespace farheap {
namespace {

// The last three are the no-break space, its narrow form and the byte order mark.
constexpr std::array<std::string_view, 7> kSpaces = {" ", "\t", "\r", "\n", "\u00a0", "\u202f", "\ufeff"};

// Insertions, deletions, replacements and swaps of neighbours each count as one.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t replace = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string_view Trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view piece = Trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string Join(std::span<const std::string> pieces, std::string_view separator) {
  std::string joined;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) joined += separator;
    joined += piece;
  }
  return joined;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  return Format("'{}{}'", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string_view ClosestName(std::string_view typed, std::span<const std::string_view> names) {
  constexpr size_t kLongestName = 64;
  if (typed.size() > kLongestName) return {};
  const std::string lower = Lowercase(typed);
  std::string_view closest;
  size_t least = (lower.size() > 4 ? 2 : 1) + 1;
  for (const std::string_view name : names) {
    const bool shortened = lower.size() >= 3 && name.starts_with(lower);
    const size_t distance = shortened ? 1 : EditDistance(lower, name);
    if (distance < least) {
      least = distance;
      closest = name;
    }
  }
  return closest;
}

}  // namespace farheap
