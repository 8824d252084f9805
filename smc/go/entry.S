// See entry.h. Until the flags are saved, only instructions that keep them are
// used, so every test is a jrcxz.

#include <asm/errno.h>
#include <asm/unistd.h>
#include <linux/mman.h>

#include "smc/go/entry.h"

#define STATE %fs:SMCSOCK_GO_STATE(%rcx)
#define TOP %fs:SMCSOCK_GO_TOP(%rcx)
#define SCRATCH(index) %fs:SMCSOCK_GO_SCRATCH + 8 * index(%rcx)
#define FIND_THREAD mov go_thread@gottpoff(%rip), %rcx

.macro function name
  .globl \name
  .type \name, @function
\name:
.endm

  .text

function GoEntry
  .cfi_startproc
  .cfi_undefined rip
  mov %fs:0, %rcx  // See IsGlibcThread.
  jrcxz .Lpass
  FIND_THREAD
  movzbl STATE, %ecx
  jrcxz 1f
.Lpass:
  jmp *%r11
1:
  FIND_THREAD
  movb $1, STATE
  mov %rsp, SCRATCH(0)
  mov TOP, %rcx
  jrcxz 2f
  jmp .Lsave

  // This thread has no stack of ours yet.
2:
  FIND_THREAD
  .set index, 1
  .irp register, rax, rdi, rsi, rdx, r10, r8, r11
  mov %\register, SCRATCH(index)
  .set index, index + 1
  .endr
  // TOP is free for the moment.
  mov %r9, TOP
  mov $__NR_mmap, %eax
  mov $0, %edi
  mov $SMCSOCK_GO_STACK_SIZE, %esi
  mov $PROT_READ | PROT_WRITE, %edx
  mov $MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, %r10d
  mov $-1, %r8
  mov $0, %r9d
  syscall
  FIND_THREAD
  mov TOP, %r9
  lea SMCSOCK_GO_STACK_SIZE(%rax), %rsi
  mov %rsi, TOP
  bswap %rax
  movzbl %al, %r11d  // The top byte, which is zero in an address.
  .set index, 1
  .irp register, rax, rdi, rsi, rdx, r10, r8
  mov SCRATCH(index), %\register
  .set index, index + 1
  .endr
  xchg %r11, %rcx
  jrcxz 3f
  // The call must not reach the kernel unseen, so it fails.
  mov %r11, %rcx
  movq $0, TOP
  mov SCRATCH(7), %r11
  lea 2(%r11), %r11
  mov $-ENOMEM, %rax
  jmp .Lleave
3:
  mov %r11, %rcx
  mov SCRATCH(7), %r11
  mov TOP, %rcx

.Lsave:
  mov %rcx, %rsp
  FIND_THREAD
  pushq SCRATCH(0)
  // This keeps the arithmetic flags, which are all that Go's ABI lets differ.
  // popfq would take as long as the rest of this function.
  mov %rax, %rcx
  lahf
  seto %al
  .irp register, rax, r11, r15, r14, r13, r12, rbp, rbx, r9, r8, r10, rdx, rsi, rdi, rcx
  push %\register
  .endr
  sub $256, %rsp
  .irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\index, 16 * \index(%rsp)
  .endr
  cld
  mov %rsp, %rdi
  call GoDispatch@PLT

.Lrestore:
  .irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps 16 * \index(%rsp), %xmm\index
  .endr
  add $256, %rsp
  .irp register, rcx, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15, r11, rax
  pop %\register
  .endr
  add $0x7f, %al  // Overflows if seto gave 1.
  sahf
  mov %rcx, %rax
  pop %rsp
  FIND_THREAD
.Lleave:
  movb $0, STATE
  jmp *%r11
  .cfi_endproc
  .size GoEntry, . - GoEntry

function GoResume
  .irp register, rbx, rbp, r12, r13, r14, r15, rax
  push %\register
  .endr
  FIND_THREAD
  movb $1, STATE
  mov %rsp, TOP
  sub $SMCSOCK_GO_FRAME_SIZE, %rsp
  mov %rdi, %rsi
  mov %rsp, %rdi
  mov $SMCSOCK_GO_FRAME_SIZE, %ecx
  rep movsb
  jmp .Lrestore
  .size GoResume, . - GoResume

function GoLeave
  FIND_THREAD
  mov TOP, %rsp
  .irp register, rax, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
  .size GoLeave, . - GoLeave

  .section .note.GNU-stack, "", @progbits
