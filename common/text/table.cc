#include "common/text/table.h"

#include <algorithm>

#include "common/base/log.h"
#include "common/text/json.h"

namespace farheap {
namespace {

bool StartsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

size_t Width(std::string_view text) { return std::count_if(text.begin(), text.end(), StartsCharacter); }

}  // namespace

void Table::Add(std::vector<std::string> row) {
  row.resize(alignment_.size());
  for (std::string& cell : row) cell = Printable(ValidUtf8(cell));
  rows_.push_back(std::move(row));
}

std::string Table::Text(std::string_view indent) const {
  std::vector<size_t> widths(alignment_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line.append(alignment_[i] == 'r' ? padding + row[i] : row[i] + padding).append("  ");
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text.append(line).append("\n");
  }
  return text;
}

std::string Shortened(std::string_view text, size_t most) {
  if (Width(text) <= most) return std::string(text);
  const std::string_view mark = most > 3 ? "..." : "";
  size_t end = 0;
  for (size_t kept = 0; !StartsCharacter(text[end]) || kept++ < most - mark.size();) ++end;
  return std::string(text.substr(0, end)).append(mark);
}

}  // namespace farheap
