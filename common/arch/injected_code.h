#pragma once

// The instructions through which the pager makes system calls on another process's thread.

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace farheap {

// It is written over unused bytes at the end of the process's code. Each entry ends by putting back the
// thread's signal mask and registers, so the thread goes on as before even if its tracer dies.
struct InjectedCode {
  enum Entry : uint8_t {
    kUnmapAndExit = 0,
    kClone = 11,     // A system call, after which a new thread jumps to r12 with r13 as its argument.
    kContinue = 27,  // A system call whose result, unless it is an error, is added to rbx.
    kCall = 48,
    kRestore = 50,  // It adds rbx to the saved rax.
  };
  // In the order in which they are loaded.
  struct Saved {
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, rip, signal_mask;
  };

  // No instruction changes the flags or uses the stack.
  std::array<uint8_t, 176> instructions = Assemble();
  Saved saved{};
  // The thread that may still load `saved`, or zero.
  int64_t thread = 0;

 private:
  static constexpr std::array<uint8_t, 176> Assemble() {
    std::array<uint8_t, 176> code{};
    size_t size = 0;
    const auto add = [&](std::initializer_list<int> bytes) {
      for (const int byte : bytes) code.at(size++) = static_cast<uint8_t>(byte);
    };
    // An instruction whose last four bytes lead from its own end to a member of `saved`.
    const auto add_relative = [&](std::initializer_list<int> start, size_t member) {
      add(start);
      const auto distance = static_cast<int>(code.size() + member - (size + 4));
      add({distance, distance >> 8, 0, 0});
    };
    const auto jump_to_restore = [&] { add({0xeb, static_cast<int>(kRestore - (size + 2))}); };
    add({0x0f, 0x05, 0xb8, 60, 0, 0, 0});             // syscall; mov $SYS_exit, %eax
    add({0x31, 0xff, 0x0f, 0x05});                    // xor %edi, %edi; syscall
    add({0x0f, 0x05, 0x48, 0x89, 0xc1, 0xe3, 0x02});  // kClone: syscall; mov %rax, %rcx; jrcxz 1f
    jump_to_restore();
    add({0x4c, 0x89, 0xef, 0x41, 0xff, 0xe4, 0x90});        // 1: mov %r13, %rdi; jmp *%r12; nop
    add({0x0f, 0x05, 0x48, 0x89, 0xc1});                    // kContinue: syscall; mov %rax, %rcx
    add({0x48, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9, 0xe3, 0x02});  // bswap %rcx; movzbl %cl, %ecx; jrcxz 1f
    jump_to_restore();
    add({0x48, 0x8d, 0x1c, 0x03});  // 1: lea (%rbx,%rax), %rbx
    jump_to_restore();
    add({0x0f, 0x05});                                               // kCall: syscall
    add({0xb8, 14, 0, 0, 0, 0xbf, 2, 0, 0, 0});                      // kRestore: rt_sigprocmask(SIG_SETMASK,
    add_relative({0x48, 0x8d, 0x35}, offsetof(Saved, signal_mask));  // &saved.signal_mask,
    add({0xba, 0, 0, 0, 0, 0x41, 0xba, 8, 0, 0, 0, 0x0f, 0x05});     // nullptr, 8)
    size_t member = 0;
    for (const int number : {0, 3, 1, 2, 6, 7, 8, 9, 10, 11, 12, 13}) {
      add_relative({number < 8 ? 0x48 : 0x4c, 0x8b, number % 8 * 8 + 5}, member);  // mov saved, %register
      if (number == 0) add({0x48, 0x8d, 0x04, 0x18});                              // lea (%rax,%rbx), %rax
      member += sizeof(uint64_t);
    }
    add_relative({0xff, 0x25}, offsetof(Saved, rip));  // jmp *saved.rip
    return code;
  }
};

// For a thread whose own code is in the range. `code` is the address of InjectedCode::kUnmapAndExit.
[[noreturn]] inline void UnmapAndExit(uint64_t code, void* address, size_t size) {
  asm volatile("jmp *%0" : : "r"(code), "a"(11 /* SYS_munmap */), "D"(address), "S"(size) : "memory");
  __builtin_unreachable();
}

}  // namespace farheap

// The first instructions of an injected thread, which has inherited the state of the thread that was stopped.
// They reset the flags, the floating-point control words and, unless rdx is zero, the protection keys.
#define FARHEAP_START_THREAD(body)                                                                 \
  "pushq $0x202; popfq; fninit; pushq $0x1f80; ldmxcsr (%rsp); popq %rax; test %edx, %edx; jz 1f;" \
  "xor %eax, %eax; xor %ecx, %ecx; xor %edx, %edx; wrpkru; 1: xor %ebp, %ebp; call " #body "; ud2"

// Defines the function `name`, at which an injected thread starts. It runs `body` with the thread's argument.
#define FARHEAP_THREAD_ENTRY_WITH_STACK(name, body) \
  asm(".text; .globl " #name "; .hidden " #name "; " #name ": " FARHEAP_START_THREAD(body))

// The same for a thread that starts with no stack. It runs `body` on the array `stack`.
#define FARHEAP_THREAD_ENTRY(name, body, stack, stack_bytes)                                \
  asm(".text; .globl " #name "; .hidden " #name "; " #name ": lea " #stack "+" #stack_bytes \
      "(%rip), %rsp; " FARHEAP_START_THREAD(body))
