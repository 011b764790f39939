// Stand-ins for a shared library's functions. The first call of each has farheap_bind_function, in
// common/os/on_demand.cc, load the library. tools/bazel/system_library.bzl lists the functions.

// A test may define the function itself, and the linker drops the stand-ins that nothing calls.
.macro on_demand library, name, version
  .section .text.\name, "ax"
  .weak \name
  .hidden \name
  .type \name, @function
\name:
  jmp *1f(%rip)
0:
  lea 1f(%rip), %r11
  jmp first_call

  .section .data.\name, "aw"
  .balign 8
1:
  .quad 0b, 2f, 3f, 4f
2:
  .asciz "\library"
3:
  .asciz "\name"
4:
  .asciz "\version"
.endm

// %r11 points to the function's record. None of the functions that farheap calls takes a floating-point argument.
  .text
first_call:
  .cfi_startproc
.irp register, rax, rdi, rsi, rdx, rcx, r8, r9
  push %\register
  .cfi_adjust_cfa_offset 8
.endr
  mov %r11, %rdi
  call farheap_bind_function@PLT
  mov %rax, %r11
.irp register, r9, r8, rcx, rdx, rsi, rdi, rax
  pop %\register
  .cfi_adjust_cfa_offset -8
.endr
  jmp *%r11
  .cfi_endproc

  .section .note.GNU-stack, "", @progbits
