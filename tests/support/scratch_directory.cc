#include "tests/support/scratch_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "common/os/fd.h"

namespace farheap::testing {

ScratchDirectory::ScratchDirectory() {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchDirectory::Write(const std::string& name, std::string_view text, mode_t mode) const {
  std::string path = Path(name);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (write(file.get(), text.data(), text.size()) != std::ssize(text) || fchmod(file.get(), mode) != 0)
    throw std::runtime_error("cannot write " + path);
  return path;
}

void ScratchDirectory::Remove(const std::string& name) const { std::filesystem::remove_all(Path(name)); }

}  // namespace farheap::testing
