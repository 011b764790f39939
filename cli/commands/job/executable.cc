#include "cli/commands/job/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <cstdlib>
#include <cstring>

#include "common/arch/machine.h"
#include "common/base/format.h"
#include "common/os/fd.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr int kMaxInterpreters = 5;
constexpr size_t kMaxTableBytes = 1 << 20;

int WhyNotExecutable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && eaccess(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

std::string ReadAt(const Fd& file, uint64_t offset, size_t size) {
  std::string bytes(std::min(size, kMaxTableBytes), '\0');
  const ssize_t got = pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  bytes.resize(got > 0 ? static_cast<size_t>(got) : 0);
  return bytes;
}

// All zeros where the file is too short.
template <typename T>
T ReadAt(const Fd& file, uint64_t offset) {
  T value{};
  const std::string bytes = ReadAt(file, offset, sizeof value);
  if (bytes.size() == sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

bool GainsPrivileges(const std::string& path) {
  struct stat status{};
  struct statvfs mount{};
  if (stat(path.c_str(), &status) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return false;
  if (statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

WayIn WayInto(const Fd& file, const Elf64_Ehdr& header) {
  std::string loader;
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = ReadAt<Elf64_Phdr>(file, header.e_phoff + i * header.e_phentsize);
    if (segment.p_type == PT_INTERP) loader = ReadAt(file, segment.p_offset, segment.p_filesz);
  }
  return loader.empty() || loader.find("musl") != std::string::npos ? WayIn::kTrace : WayIn::kPreload;
}

}  // namespace

Result<std::string> FindExecutable(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) {
    const int code = WhyNotExecutable(name);
    return code == 0 ? Result<std::string>(name) : Error{"", code};
  }
  const char* variable = std::getenv("PATH");
  const std::string search = std::string(variable != nullptr ? variable : "/bin:/usr/bin") + ":";
  int code = ENOENT;
  for (size_t start = 0, end = 0; (end = search.find(':', start)) != std::string::npos; start = end + 1) {
    std::string path = (end > start ? search.substr(start, end - start) : ".") + "/" + name;
    const int why = WhyNotExecutable(path);
    if (why == 0) return path;
    if (why == EACCES && access(path.c_str(), F_OK) == 0) code = why;
  }
  return Error{"", code};
}

Result<WayIn> ChooseWayIn(const std::string& path) {
  std::string program = path;
  Fd file(open(program.c_str(), O_RDONLY | O_CLOEXEC));
  for (int depth = 0; depth < kMaxInterpreters; ++depth) {
    const std::string start = ReadAt(file, 0, 256);
    const size_t first = start.find_first_not_of(" \t", 2);
    if (!start.starts_with("#!") || first == std::string::npos) break;
    program = start.substr(first, start.find_first_of(" \t\n", first) - first);
    file.Reset(open(program.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }
  const auto header = ReadAt<Elf64_Ehdr>(file, 0);
  const auto refuse = [&](std::string_view why) {
    return Error{"cannot page " + Quoted(program) + ": " + std::string(why) +
                 "; use an ordinary 64-bit build, or keep its data on 'farheap mount'"};
  };
  if (GainsPrivileges(program))
    return refuse("it is setuid, setgid or has file capabilities, so the loader ignores preloads");
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || program.find("/ld-linux") != std::string::npos)
    return WayIn::kPreload;
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kElfMachine)
    return refuse(Format("it is not an {} program", kMachineName));
  return WayInto(file, header);
}

}  // namespace farheap
