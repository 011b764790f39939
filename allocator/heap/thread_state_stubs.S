// What jemalloc calls to learn how far its state lies from the thread pointer; see prepare/detach_tls.cc.
// The compiler knew of no call there, so a stub changes only what the instruction that it replaces would.

#include "allocator/heap/thread_state_layout.h"

// Leaves the distance in %rcx, by way of label 2 if the thread has no state yet. Unlike a comparison, jrcxz
// spares the flags.
.macro distance_to_rcx
  mov farheap_thread_state_distance@gottpoff(%rip), %rcx
  mov %fs:(%rcx), %rcx
  jrcxz 2f
1:
.endm

  .text
  .globl farheap_thread_state_stubs
  .hidden farheap_thread_state_stubs
  .type farheap_thread_state_stubs, @function
  .balign FARHEAP_STUB_BYTES
farheap_thread_state_stubs:
// Two stubs for each register, in the order of the registers' numbers. The first moves and the second adds.
.irp target, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
  .balign FARHEAP_STUB_BYTES
  .cfi_startproc
  .ifc \target, rcx
    distance_to_rcx
  .else
    mov %rcx, %\target
    distance_to_rcx
    xchg %rcx, %\target
  .endif
  ret
2:
  call make_state
  jmp 1b
  .cfi_endproc

  .balign FARHEAP_STUB_BYTES
  .cfi_startproc
  push %rcx
  .cfi_adjust_cfa_offset 8
  distance_to_rcx
  .ifc \target, rcx
    add %rcx, (%rsp)
  .else
    add %rcx, %\target
  .endif
  pop %rcx
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_adjust_cfa_offset 8
2:
  call make_state
  jmp 1b
  .cfi_endproc
.endr
  .size farheap_thread_state_stubs, . - farheap_thread_state_stubs

// Calls farheap_make_thread_state, and changes only %rcx, which gets the result.
  .type make_state, @function
make_state:
  .cfi_startproc
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  pushf
.irp saved, rax, rdx, rsi, rdi, r8, r9, r10, r11
  push %\saved
.endr
  sub $512, %rsp
  and $-16, %rsp
  fxsave64 (%rsp)
  call farheap_make_thread_state
  mov %rax, %rcx
  fxrstor64 (%rsp)
  lea -9 * 8(%rbp), %rsp
.irp saved, r11, r10, r9, r8, rdi, rsi, rdx, rax
  pop %\saved
.endr
  popf
  pop %rbp
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size make_state, . - make_state

  .section .note.GNU-stack, "", @progbits
