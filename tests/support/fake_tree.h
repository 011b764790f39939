#pragma once

#include <string>
#include <string_view>

namespace farheap {

// For tests: a temporary directory that stands in for / and is removed with all that it holds.
class FakeTree {
 public:
  FakeTree();
  FakeTree(const FakeTree&) = delete;
  FakeTree& operator=(const FakeTree&) = delete;
  ~FakeTree();

  const std::string& root() const { return root_; }
  // `path` starts with a slash. Missing directories are made.
  void Write(const std::string& path, std::string_view text) const;
  void Remove(const std::string& path) const;

 private:
  std::string root_;
};

}  // namespace farheap
