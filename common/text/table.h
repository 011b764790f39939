#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace farheap {

// Text in aligned columns, for people. Cells may hold any bytes: control characters are escaped.
class Table {
 public:
  // One letter for each column: 'l' aligns it to the left, 'r' to the right.
  explicit Table(std::string_view alignment) : alignment_(alignment) {}

  void Add(std::vector<std::string> row);
  // One line for each row, each starting with `indent`.
  std::string Text(std::string_view indent = "") const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// The start of UTF-8 `text` that has at most `most` characters, ending in "..." if some were cut.
std::string Shortened(std::string_view text, size_t most);

}  // namespace farheap
