// Memory that the program registers with an RDMA device stays where the device sees it.
#include "check.h"

#include <infiniband/verbs.h>

static size_t resident_pages(u8* p, size_t size) {
  u8 present[size / PAGE];
  size_t count = 0;
  CHECK_EQ(mincore(p, size, present), 0);
  for (size_t i = 0; i < size / PAGE; i++) count += present[i] & 1;
  return count;
}

int main(int argc, char** argv) {
  setup(argc, argv);
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (devices == NULL || devices[0] == NULL) skip("no RDMA device");
  struct ibv_context* device = ibv_open_device(devices[0]);
  CHECK(device != NULL);
  struct ibv_pd* domain = ibv_alloc_pd(device);
  CHECK(domain != NULL);
  u8* p = cold_map(ws, 1);
  // A region that the device only reads is pinned while its pages are clean.
  struct ibv_mr* source = ibv_reg_mr(domain, p, MIB / 2, IBV_ACCESS_REMOTE_READ);
  struct ibv_mr* sink = ibv_reg_mr(domain, p + MIB / 2, MIB / 2, IBV_ACCESS_LOCAL_WRITE);
  CHECK(source != NULL && sink != NULL);
  VERIFY_AT(p, MIB, ws - MIB, 1);
  churn();
  CHECK_EQ(resident_pages(p, MIB), MIB / PAGE);
  CHECK_EQ(ibv_dereg_mr(source), 0);
  CHECK_EQ(ibv_dereg_mr(sink), 0);
  VERIFY(p, ws, 1);
  return ok();
}
