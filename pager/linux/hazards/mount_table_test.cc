#include "pager/linux/hazards/mount_table.h"

#include "tests/catch.h"

namespace farheap {
namespace {

MountTable With(Mount mount, bool fuse_pins = true) {
  return {{{1, true, "/", "ext4"}, {2, false, "/proc", "proc"}, std::move(mount)}, fuse_pins};
}

TEST_CASE("Disks and the kernel's own file systems are no hazard") {
  CHECK_FALSE(With({3, false, "/tmp", "tmpfs"}).has_hazards());
}

TEST_CASE("A file system that has no disk and is not known to pin is a hazard") {
  const MountTable table = With({3, false, "/home", GENERATE("nfs4", "9p", "lustre")});
  CHECK(table.has_unpinned());
  CHECK(table.Pins(1));
  CHECK_FALSE(table.Pins(3));
  CHECK_FALSE(table.Pins(4));
  CHECK_FALSE(table.PinsAt("/home/a"));
  CHECK(table.PinsAt("/homework"));
}

TEST_CASE("FUSE is a hazard for its server, and before Linux 6.9 for its readers") {
  const Mount mount = GENERATE(Mount{3, false, "/mnt", "fuse.sshfs"}, Mount{3, true, "/mnt", "fuseblk"});
  CHECK(With(mount).has_hazards());
  CHECK_FALSE(With(mount).has_unpinned());
  CHECK(With(mount, false).has_unpinned());
}

TEST_CASE("Mounts that could not be read are a hazard") { CHECK(MountTable({}, true).has_unpinned()); }

}  // namespace
}  // namespace farheap
