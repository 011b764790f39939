// direct_fuse DIRECTORY: mounts one slow file, "pattern", that is always read by direct I/O.
#include "check.h"

#define FUSE_USE_VERSION 31
#include <fuse3/fuse.h>

static int describe(const char* path, struct stat* about, UNUSED struct fuse_file_info* file) {
  *about =
      (struct stat){.st_mode = strcmp(path, "/") == 0 ? S_IFDIR | 0555 : S_IFREG | 0444, .st_size = 64 * MIB};
  return 0;
}

static int open_direct(UNUSED const char* path, struct fuse_file_info* file) {
  file->direct_io = 1;
  return 0;
}

static int read_slowly(UNUSED const char* path, char* into, size_t len, off_t at,
                       UNUSED struct fuse_file_info* file) {
  usleep(150000);
  fill_from(into, len, 7, at);
  return (int)len;
}

int main(int argc, char** argv) {
  struct fuse_operations operations = {.getattr = describe, .open = open_direct, .read = read_slowly};
  return fuse_main(argc, argv, &operations, NULL);
}
