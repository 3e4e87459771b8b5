// The code that forks a copy of another process. It is copied there, and never runs here.
//
// It is right with no tracer, so the tracer may die at any instruction. It writes no memory, needs
// no stack, and leaves the borrowed thread's flags alone. The low half of %r9 says whether
// close_range is allowed. If the high half is not 0, it is an earlier copy, which is only reaped.
#include <asm/unistd.h>

#include "daemon/freeze/fork_stub.h"

.macro system_call number
    mov $\number, %eax
    syscall
.endm

.macro set_signal_mask mask
    mov $2, %edi // SIG_SETMASK
    lea \mask(%rip), %rsi
    mov $0, %edx
    mov $8, %r10d
    system_call __NR_rt_sigprocmask
.endm

    .section .rodata
    .globl fork_stub_code, fork_stub_end
    .balign 8

// The borrowed thread starts the copy's parent, and goes back to the program.
fork_stub_code:
    set_signal_mask all_signals
    mov $FORK_STUB_THREAD_FLAGS, %edi
    mov $FORK_STUB_NO_STACK, %esi
    system_call __NR_clone
    mov %rax, %rcx
    jrcxz parent

    set_signal_mask signal_mask
    .irp register, rax, rcx, rdx, rsi, rdi, r9, r10, r11
    mov saved_\register(%rip), %\register
    .endr
    jmp *saved_rip(%rip)

// The parent is a thread, which nobody needs to reap. It lets go of the process's descriptors, so
// that the copy keeps none open, forks, and waits. The copy exits as soon as it runs.
parent:
    mov %r9, %rdi
    shr $32, %rdi
    jnz reap
    test %r9d, %r9d
    jz 1f
    xor %edi, %edi
    or $-1, %esi
    mov $FORK_STUB_UNSHARE, %edx
    system_call FORK_STUB_CLOSE_RANGE

1:  mov $FORK_STUB_COPY_FLAGS, %edi
    xor %esi, %esi
    system_call __NR_clone
    mov %eax, %edi
    test %eax, %eax
    jle 2f

reap:
    xor %esi, %esi
    mov $FORK_STUB_CLONES, %edx
    xor %r10d, %r10d
    system_call __NR_wait4
2:  xor %edi, %edi
    system_call __NR_exit

    .balign 8
all_signals:
    .quad -1

signal_mask: // struct fork_stub_frame
    .quad 0
    .irp register, rax, rcx, rdx, rsi, rdi, r9, r10, r11, rip
saved_\register:
    .quad 0
    .endr
fork_stub_end:

    .section .note.GNU-stack, "", @progbits
