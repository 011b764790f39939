#include "common/os/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/text/text.h"

namespace farheap {

Result<Fd> OpenLogFile(const std::string& path) {
  Fd log(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666));
  if (log && fcntl(log.get(), F_SETFL, O_APPEND) == 0) return log;
  const int code = errno;
  const std::string step = "cannot open the log " + Quoted(path);
  if (struct stat about{}; code == ENXIO && stat(path.c_str(), &about) == 0 && S_ISFIFO(about.st_mode))
    return Error{step + ": it is a FIFO that nobody reads; start its reader first", code};
  return SystemError(step, code, "give --log a file in a writable directory");
}

}  // namespace farheap
