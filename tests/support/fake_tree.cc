#include "tests/support/fake_tree.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace farheap {

FakeTree::FakeTree() : root_(std::filesystem::temp_directory_path() / "farheap-tree.XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
}

FakeTree::~FakeTree() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

void FakeTree::Write(const std::string& path, std::string_view text) const {
  const std::filesystem::path file = root_ + path;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file) << text;
}

void FakeTree::Remove(const std::string& path) const { std::filesystem::remove_all(root_ + path); }

}  // namespace farheap
