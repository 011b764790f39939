#include "client/local/spill_file.h"

#include <fcntl.h>

#include <cstdlib>

#include "common/text/text.h"

namespace farheap::client {
namespace {

Fd OpenUnnamed(const std::string& directory) {
  Fd file(open(directory.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (file || errno != EOPNOTSUPP) return file;
  std::string path = directory + "/farheap-spill-XXXXXX";
  file.Reset(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

// Repeats pread or pwrite until all is done, and returns an errno value or zero.
template <typename Call, typename Byte>
int Transfer(Call call, int fd, std::span<Byte> bytes, uint32_t position) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t moved =
        call(fd, bytes.data() + done, bytes.size() - done, static_cast<off_t>(position * kPageSize + done));
    if (moved <= 0) return moved < 0 ? errno : EIO;
    done += static_cast<size_t>(moved);
  }
  return 0;
}

}  // namespace

Result<std::unique_ptr<SpillFile>> SpillFile::Create(const std::string& directory, TaskQueue& completions) {
  auto spill = std::make_unique<SpillFile>();
  spill->directory_ = directory;
  spill->file_ = OpenUnnamed(directory);
  if (!spill->file_) {
    const int code = errno;
    return SystemError("cannot create a file in the spill directory " + Quoted(directory), code,
                       "give --spill-dir a directory that you can write to");
  }
  for (std::unique_ptr<BackgroundThread>* worker : {&spill->reads_, &spill->writes_}) {
    auto started = BackgroundThread::Start(completions);
    if (!started) return started.error();
    *worker = std::move(*started);
  }
  return spill;
}

uint32_t SpillFile::Reserve() {
  if (positions_.free() == 0) positions_.Grow(4096);
  return positions_.Take();
}

void SpillFile::Free(uint32_t position) {
  positions_.Give(position);
  if (positions_.taken() > 0) return;
  writes_->Submit([fd = file_.get()]() -> TaskQueue::Task {
    // If this fails the file only keeps its blocks until it is closed.
    [[maybe_unused]] const int outcome = ftruncate(fd, 0);
    return [] {};
  });
}

void SpillFile::Write(uint32_t position, std::shared_ptr<const PageArray> page, Done done) {
  writes_->Submit([fd = file_.get(), position, page = std::move(page),
                   done = std::move(done)]() -> TaskQueue::Task {
    return [done, error = Transfer(pwrite, fd, std::span<const std::byte>(*page), position)] { done(error); };
  });
}

void SpillFile::Read(uint32_t first, std::span<std::byte> into, Done done) {
  reads_->Submit([fd = file_.get(), first, into, done = std::move(done)]() -> TaskQueue::Task {
    return [done, error = Transfer(pread, fd, into, first)] { done(error); };
  });
}

}  // namespace farheap::client
