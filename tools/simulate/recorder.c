// A Valgrind tool that writes the anonymous pages that a program touches to $PAGE_TRACE.PID, in the format
// of trace.h. The script `record` builds and runs it.
#include <pub_tool_basics.h>

// These need the basics.
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_machine.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vkiscnums.h>

enum { kRead, kWrite, kFree };
enum { kPageShift = 12, kBuffered = 1 << 16, kRemembered = 1 << 18, kDontNeed = 4, kLazyFree = 8 };
// A page is left out if it is among this many latest records, since any budget would still hold it.
enum { kRecent = 256 };

static struct {
  ULong record;
  ULong expiry;
} recent[kRemembered];
static ULong buffer[kBuffered];
static ULong records;
static HChar prefix[VKI_PATH_MAX];

// The file is opened for each write, because programs close descriptors and fork.
static void Flush(Int count) {
  HChar path[VKI_PATH_MAX];
  VG_(snprintf)(path, sizeof path, "%s.%d", prefix, VG_(getpid)());
  const Int fd = VG_(fd_open)(path, VKI_O_CREAT | VKI_O_WRONLY | VKI_O_APPEND, 0600);
  const Int bytes = count * (Int)sizeof *buffer;
  if (fd < 0 || VG_(write)(fd, buffer, bytes) != bytes) VG_(umsg)("cannot write %s\n", path);
  VG_(close)(fd);
}

static void Append(ULong record) {
  buffer[records++ % kBuffered] = record;
  if (records % kBuffered == 0) Flush(kBuffered);
}

static Bool IsAnonymous(Addr address) {
  const NSegment* segment = VG_(am_find_nsegment)(address);
  return segment != NULL && segment->kind == SkAnonC;
}

static void Access(Addr address, UWord kind) {
  const ULong page = address >> kPageShift;
  const ULong last = recent[page % kRemembered].record;
  if (last >> 2 == page && (last & 3) >= kind && records < recent[page % kRemembered].expiry) return;
  recent[page % kRemembered].record = page << 2 | kind;
  recent[page % kRemembered].expiry = records + kRecent;
  if (IsAnonymous(address)) Append(page << 2 | kind);
}

static void AccessRange(Addr start, SizeT bytes, UWord kind) {
  for (Addr page = start >> kPageShift; page << kPageShift < start + bytes; page++) {
    Access(page << kPageShift, kind);
  }
}

static void Free(Addr start, SizeT bytes) {
  for (ULong page = start >> kPageShift; page << kPageShift < start + bytes; page++) {
    if (recent[page % kRemembered].record >> 2 != page) continue;
    recent[page % kRemembered].record = 0;
    Append(page << 2 | kFree);
  }
}

static void KernelReads(CorePart, ThreadId, const HChar*, Addr start, SizeT bytes) {
  AccessRange(start, bytes, kRead);
}

static void KernelWrote(CorePart, ThreadId, Addr start, SizeT bytes) { AccessRange(start, bytes, kWrite); }

static void BeforeCall(ThreadId, UInt call, UWord* args, UInt) {
  if (call == __NR_madvise && (args[2] == kDontNeed || args[2] == kLazyFree)) Free(args[0], args[1]);
}

static void AfterCall(ThreadId, UInt, UWord*, UInt, SysRes) {}

static void AddAccess(IRSB* block, IRExpr* address, HWord kind) {
  IRExpr** args = mkIRExprVec_2(address, mkIRExpr_HWord(kind));
  addStmtToIRSB(block, IRStmt_Dirty(unsafeIRDirty_0_N(0, "Access", VG_(fnptr_to_fnentry)(Access), args)));
}

static IRSB* Instrument(VgCallbackClosure*, IRSB* in, const VexGuestLayout*, const VexGuestExtents*,
                        const VexArchInfo*, IRType, IRType) {
  IRSB* out = deepCopyIRSBExceptStmts(in);
  for (Int i = 0; i < in->stmts_used; i++) {
    IRStmt* step = in->stmts[i];
    if (step->tag == Ist_Store) AddAccess(out, step->Ist.Store.addr, kWrite);
    if (step->tag == Ist_CAS) AddAccess(out, step->Ist.CAS.details->addr, kWrite);
    if (step->tag == Ist_WrTmp && step->Ist.WrTmp.data->tag == Iex_Load) {
      AddAccess(out, step->Ist.WrTmp.data->Iex.Load.addr, kRead);
    }
    addStmtToIRSB(out, step);
  }
  return out;
}

// Copied, because a program may overwrite its environment.
static void Start(void) { VG_(snprintf)(prefix, sizeof prefix, "%s", VG_(getenv)("PAGE_TRACE")); }

static void Finish(Int) { Flush((Int)(records % kBuffered)); }

static void Describe(void) {
  VG_(details_name)("recorder");
  VG_(details_description)("records page accesses");
  VG_(details_copyright_author)("The farheap authors");
  VG_(details_bug_reports_to)("the farheap project");
  VG_(basic_tool_funcs)(Start, Instrument, Finish);
  VG_(needs_syscall_wrapper)(BeforeCall, AfterCall);
  VG_(track_pre_mem_read)(KernelReads);
  VG_(track_post_mem_write)(KernelWrote);
  VG_(track_die_mem_munmap)(Free);
}

VG_DETERMINE_INTERFACE_VERSION(Describe)
