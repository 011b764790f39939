#include "pager/daemon/report/statistics_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include <climits>
#include <filesystem>

#include "common/base/log.h"
#include "common/text/number.h"
#include "common/text/text.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

using std::filesystem::path;

constexpr int kMostLinks = 40;
constexpr int kPatienceMs = 1000;

Error CannotWrite(const std::string& name, int code,
                  std::string_view cure = "give --stats a file in a writable directory") {
  return SystemError("cannot write the statistics to " + Quoted(name), code, cure);
}

bool ListsDescriptors(const path& directory) {
  return directory.native().starts_with("/proc/") && directory.filename() == "fd";
}

// The kernel's rule of fs.protected_symlinks, which keeps one user from redirecting another's file in /tmp.
bool MayFollow(const struct stat& link, const path& directory) {
  struct stat about{};
  return stat(directory.c_str(), &about) == 0 &&
         ((about.st_mode & (S_ISVTX | S_IWOTH)) != (S_ISVTX | S_IWOTH) || link.st_uid == geteuid() ||
          link.st_uid == about.st_uid);
}

// Stops at a link in /proc/PID/fd, which stands for an open file and not for a name.
Result<path> FollowLinks(const std::string& name) {
  path at = name;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    const path directory = std::filesystem::canonical(at.parent_path(), error);
    if (error) return CannotWrite(name, error.value());
    at = directory / at.filename();
    struct stat about{};
    if (ListsDescriptors(directory) || lstat(at.c_str(), &about) != 0 || !S_ISLNK(about.st_mode)) return at;
    if (!MayFollow(about, directory))
      return CannotWrite(name, EACCES, "it is another user's link, so remove it");
    at = directory / std::filesystem::read_symlink(at, error);
  }
  return CannotWrite(name, ELOOP);
}

Status WriteAll(int fd, const std::string& text, const std::string& name) {
  errno = ENOSPC;
  if (write(fd, text.data(), text.size()) == std::ssize(text)) return {};
  return CannotWrite(name, errno);
}

}  // namespace

Result<StatisticsFile> StatisticsFile::Open(const std::string& name, bool new_job) {
  StatisticsFile file;
  if (name.empty()) return file;
  const Result<path> target = FollowLinks(name);
  if (!target) return target.error();
  const path directory = target->parent_path();
  if (directory == Format("/proc/{}/fd", getpid())) {
    // A later pager of the job has other descriptors than the command had.
    if (!new_job) return file;
    const auto number =
        static_cast<int>(ParseCount(target->filename().native(), 0, INT_MAX).value_or(INT_MAX));
    if (number == kLaunchReportFd) return CannotWrite(name, EBUSY, "use another descriptor than 3");
    file.descriptor_.Reset(fcntl(number, F_DUPFD_CLOEXEC, kLaunchReportFd + 1));
    if (!file.descriptor_) return CannotWrite(name, errno, "name a descriptor that is open");
  }
  file.path_ = *target;
  struct stat about{};
  const bool exists = stat(target->c_str(), &about) == 0;
  if (exists && S_ISDIR(about.st_mode)) return CannotWrite(name, EISDIR);
  file.stream_ = ListsDescriptors(directory) || (exists && !S_ISREG(about.st_mode));
  if (!file.descriptor_ && access((file.stream_ ? *target : directory).c_str(), W_OK) != 0)
    return CannotWrite(name, errno);
  if (file.stream_ || !exists) return file;
  file.earlier_ = about;
  return file;
}

Status StatisticsFile::RemoveEarlier() {
  // The earlier job may still run. The lock tells it that the name is taken.
  if (earlier_) removed_.Reset(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  flock(removed_.get(), LOCK_SH | LOCK_NB);
  if (earlier_ && unlink(path_.c_str()) != 0 && errno != ENOENT) return CannotWrite(path_, errno);
  return {};
}

void StatisticsFile::Write(const Json& report) {
  if (!*this) return;
  const std::string text = report.text() + "\n";
  const Status written = stream_ ? Append(text) : Replace(text);
  if (!written) Log(written.error().message);
  if (!written || stream_) path_.clear();
  // The reader of a pipe waits for its end. The supervisor knows the descriptor's number, so that stays
  // taken.
  if (descriptor_) dup3(Fd(open("/dev/null", O_WRONLY | O_CLOEXEC)).get(), descriptor_.get(), O_CLOEXEC);
}

Status StatisticsFile::Append(const std::string& text) const {
  const Fd opened(descriptor_ ? -1 : open(path_.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  pollfd stream{.fd = descriptor_ ? descriptor_.get() : opened.get(), .events = POLLOUT};
  if (stream.fd < 0 && errno == ENXIO) return CannotWrite(path_, ENXIO, "start its reader first");
  if (stream.fd < 0) return CannotWrite(path_, errno);
  if (poll(&stream, 1, kPatienceMs) == 0) return CannotWrite(path_, EAGAIN, "have its reader keep up");
  return WriteAll(stream.fd, text, path_);
}

bool StatisticsFile::TakenByLaterJob() const {
  struct stat own{};
  struct stat named{};
  if (fstat(written_.get(), &own) != 0) return false;
  if (stat(path_.c_str(), &named) == 0) return named.st_dev != own.st_dev || named.st_ino != own.st_ino;
  return flock(written_.get(), LOCK_EX | LOCK_NB) != 0;
}

Status StatisticsFile::Replace(const std::string& text) {
  if (TakenByLaterJob()) return {};
  const std::string draft = Format("{}.{}.partial", path_, getpid());
  Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, earlier_ ? 0600 : 0666));
  if (!file) return CannotWrite(path_, errno);
  if (earlier_) {
    const bool same_group = fchown(file.get(), earlier_->st_uid, earlier_->st_gid) == 0 ||
                            fchown(file.get(), geteuid(), earlier_->st_gid) == 0;
    fchmod(file.get(), earlier_->st_mode & (same_group ? 0666 : 0606));
  }
  Status status = WriteAll(file.get(), text, path_);
  if (status && rename(draft.c_str(), path_.c_str()) != 0) status = CannotWrite(path_, errno);
  if (!status) unlink(draft.c_str());
  written_ = std::move(file);
  return status;
}

}  // namespace farheap
