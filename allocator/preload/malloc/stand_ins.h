#pragma once

// Functions that take the place of another allocator's, under that allocator's names. The preload does not
// export them: a program would take them for a sign of that allocator, and they would hide libstdc++'s
// operators, which call whatever the program has replaced.

namespace farheap {

// Is told each name, and the function that stands in for it.
class StandInVisitor {
 public:
  template <typename Function>
  void operator()(const char* name, Function* function) {
    Visit(name, reinterpret_cast<void*>(function));
  }

 protected:
  ~StandInVisitor() = default;

 private:
  virtual void Visit(const char* name, void* function) = 0;
};

// The functions of libc's heap, under all of their names.
void VisitLibcStandIns(StandInVisitor& visit);

// What else an allocator may have that the preload has too, or that libc builds on realloc.
void VisitAllocatorStandIns(StandInVisitor& visit);

// Every form of new and delete.
void VisitOperatorStandIns(StandInVisitor& visit);

// The functions of tcmalloc and mimalloc that may be given a block from malloc. They need AdoptForeignHeap.
void VisitForeignStandIns(StandInVisitor& visit);

}  // namespace farheap
