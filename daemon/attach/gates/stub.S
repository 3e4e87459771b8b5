// The code that loads the shim in another process. It is copied there, and never runs here.
//
// A gate's trampoline calls it with the registers as they were at the function's entry, having
// pushed a mask of the signals whose handlers are no safe place. It changes no register. It returns
// with the zero flag set if it has had its turn, and the function is then entered afresh.
#include <asm/unistd.h>

#include "daemon/attach/gates/stub_layout.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define READ_AND_WRITE 3
#define PRIVATE_AND_ANONYMOUS 0x22
#define AF_UNIX 1
#define STREAM_THAT_NEITHER_BLOCKS_NOR_LASTS 0x80801
#define ADDRESS_SIZE 110
#define MSG_CTRUNC 8
#define MSG_NOSIGNAL 0x4000
#define MSG_CMSG_CLOEXEC 0x40000000
#define RTLD_NOW 2
#define KEPT_STATE 0xe7 // x87, SSE, AVX and AVX-512
#define PR_SET_SECCOMP 22
#define PR_SET_NO_NEW_PRIVS 38
#define WAIT_SECONDS 1
#define NAP_NANOSECONDS 200000
#define MOST_NAPS 10000

// The memory that it maps for itself, whose top is its stack.
#define MESSAGE 0 // struct msghdr
#define MESSAGE_PARTS 16
#define MESSAGE_PART_COUNT 24
#define MESSAGE_CONTROL 32
#define MESSAGE_CONTROL_SIZE 40
#define MESSAGE_FLAGS 48
#define PART 56 // struct iovec
#define POLLED 72 // struct pollfd, which starts with the socket
#define TIMEOUT 80
#define OLD_ERRNO 96
#define OLD_DLERROR 104
#define ERRNO 112
#define CONTROL 120 // struct cmsghdr
#define FILES (CONTROL + 16)
#define VECTORS 256
#define REQUEST 4096
#define AREA_SIZE (256 << 10)

#define SAVED_REGISTERS 15

.macro system_call number
    mov $\number, %eax
    syscall
.endm

// It takes three bytes, where a mov takes five.
.macro load value, register
    push $\value
    pop %\register
.endm

    .section .rodata
    .globl stub_code, stub_disarm, stub_pointers, stub_end

// %rbx is the state, %rbp the config, %r14 the area, and %r15 is 0 once it has had its turn. %r12 is
// the end of the locks that it holds, and %r13 the shim's entry.
stub_code:
    push %rbx
    mov state(%rip), %rbx
    cmpq $1, STATE_ARMED(%rbx) // and not busy
    jne pass
    .irp register, rbp, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    push %\register
    .endr
    mov config(%rip), %rbp
    mov %rbp, %r15

    // The C library, the loader and the allocator may call with their own locks held.
    lea CONFIG_UNSAFE(%rbp), %rsi
    load UNSAFE_RANGES, rcx
1:  mov (SAVED_REGISTERS + 2) * 8(%rsp), %rax
    sub (%rsi), %rax
    cmp 8(%rsi), %rax
    jb restore_registers
    add $16, %rsi
    loop 1b

    push $-1
    mov %rsp, %rsi
    mov %rsp, %rdx
    load SIG_BLOCK, rdi
    load 8, r10
    system_call __NR_rt_sigprocmask
    mov (SAVED_REGISTERS + 2) * 8(%rsp), %rax
    and CONFIG_CAUGHT_SIGNALS(%rbp), %rax
    test %rax, (%rsp)
    jnz restore_signals

    xor %eax, %eax
    load BUSY_IN_STUB, rcx
    lock cmpxchg %ecx, STATE_BUSY(%rbx)
    jne restore_signals
    cmpl $1, STATE_ARMED(%rbx)
    jne end_turn

    xor %edi, %edi
    mov $AREA_SIZE, %esi
    load READ_AND_WRITE, rdx
    load PRIVATE_AND_ANONYMOUS, r10
    load -1, r8
    xor %r9d, %r9d
    system_call __NR_mmap
    test %rax, %rax
    js give_up
    mov %rax, %r14
    mov %rsp, %rcx
    lea AREA_SIZE - 8(%rax), %rsp
    push %rcx

    xor %edx, %edx
    mov $KEPT_STATE, %eax
    fxsave64 VECTORS(%r14)
    cmp %dl, CONFIG_HAS_XSAVE(%rbp)
    je 1f
    xsave64 VECTORS(%r14)

    // Waiting for a lock could be a deadlock, since the program may hold one of its own. A lock that
    // this thread had already means that the loader is at work below us. A child of vfork() has its
    // parent's id in its thread descriptor.
1:  mov CONFIG_LOCKS(%rbp), %r12
2:  mov %r12, %rdi
    call *CONFIG_TRY_LOCK(%rbp)
    test %eax, %eax
    jnz leave_area
    add $MUTEX_SIZE, %r12
    system_call __NR_gettid
    shl $32, %rax
    inc %rax
    cmp %rax, MUTEX_COUNT - MUTEX_SIZE(%r12)
    jne leave_area
    cmp CONFIG_LOCKS_END(%rbp), %r12
    jne 2b

    xor %r15d, %r15d
    call *CONFIG_FIND_ERRNO(%rbp)
    mov %rax, ERRNO(%r14)
    mov (%rax), %ecx
    mov %ecx, OLD_ERRNO(%r14)
    add CONFIG_ERRNO_TO_DLERROR(%rbp), %rax
    xor %ecx, %ecx
    xchg %rcx, (%rax)
    mov %rcx, OLD_DLERROR(%r14)

    // A child that another thread forked from here on would have the loader's locks held for good.
    // So the first turn only makes forks wait, and gives one that is under way the time to finish.
    btsl $0, STATE_HAS_FORK_HANDLERS(%rbx)
    jc 1f
    call unlock
    lea before_fork(%rip), %rdi
    lea after_fork - before_fork(%rdi), %rsi
    lea in_child - before_fork(%rdi), %rdx
    xor %ecx, %ecx
    call *CONFIG_ADD_FORK_HANDLERS(%rbp)
    call nap
    jmp restore_errno

1:  mov %r15d, STATE_ARMED(%rbx)
    mov %r15d, STATE_GRANTED(%rbx)
    load AF_UNIX, rdi
    mov $STREAM_THAT_NEITHER_BLOCKS_NOR_LASTS, %esi
    xor %edx, %edx
    system_call __NR_socket
    mov %eax, POLLED(%r14)
    mov %eax, %edi
    lea CONFIG_SOCKET(%rbp), %rsi
    load ADDRESS_SIZE, rdx
    system_call __NR_connect
    test %eax, %eax
    jnz close_files

    incb POLLED + 4(%r14) // POLLIN
    movb $WAIT_SECONDS, TIMEOUT(%r14)
    lea POLLED(%r14), %rdi
    load 1, rsi
    lea TIMEOUT(%r14), %rdx
    xor %r10d, %r10d
    system_call __NR_ppoll

    // Anyone can take the socket's name, but only the command can write to our memory.
    cmpl $1, STATE_GRANTED(%rbx)
    jne close_files

    lea PART(%r14), %rax
    mov %rax, MESSAGE_PARTS(%r14)
    incb MESSAGE_PART_COUNT(%r14)
    lea CONTROL(%r14), %rax
    mov %rax, MESSAGE_CONTROL(%r14)
    movb $16 + 4 * REQUEST_FILES, MESSAGE_CONTROL_SIZE(%r14)
    lea REQUEST(%r14), %rax
    mov %rax, PART(%r14)
    movw $REQUEST_SIZE, PART + 8(%r14)
    mov POLLED(%r14), %edi
    mov %r14, %rsi
    mov $MSG_CMSG_CLOEXEC, %edx
    system_call __NR_recvmsg

    cmp $REQUEST_SIZE, %eax
    jne close_files
    testb $MSG_CTRUNC, MESSAGE_FLAGS(%r14)
    jnz close_files

    mov CONFIG_ENTRY(%rbp), %r13
    cmpb $0, CONFIG_IS_LOADED(%rbp)
    jne 2f

    // The path ends with slashes, over the last of which goes the descriptor's number.
    mov FILES(%r14), %eax
    lea REQUEST + REQUEST_PATH_SIZE - 1(%r14), %rdi
    load 10, rcx
1:  cdq
    div %ecx
    add $'0', %dl
    dec %rdi
    mov %dl, (%rdi)
    test %eax, %eax
    jnz 1b
    mov PART(%r14), %rdi
    load RTLD_NOW, rsi
    call *CONFIG_DLOPEN(%rbp)
    test %rax, %rax
    jnz 1f
    call *CONFIG_DLERROR(%rbp)
    jmp reply
1:  add (%rax), %r13 // a handle starts with its module's bias

2:  xor %edi, %edi // ATTACH_PREPARE
    call call_shim
    test %rax, %rax
    jnz reply
    call unlock
    load 1, rdi // ATTACH_JOIN
    call call_shim

    // The reply is the cause of a failure, or an empty one, with its NUL.
reply:
    lea MESSAGE(%r14), %rsi
    test %rax, %rax
    cmovnz %rax, %rsi
    xor %edx, %edx
1:  inc %edx
    cmpb $0, -1(%rsi, %rdx)
    jne 1b
    mov POLLED(%r14), %edi
    mov $MSG_NOSIGNAL, %r10d
    xor %r8d, %r8d
    xor %r9d, %r9d
    system_call __NR_sendto

close_files:
    mov CONTROL(%r14), %edx
1:  sub $4, %edx
    cmp $FILES - CONTROL, %edx
    jl 2f
    mov CONTROL(%r14, %rdx), %edi
    system_call __NR_close
    jmp 1b
2:  mov POLLED(%r14), %edi
    system_call __NR_close

restore_errno:
    mov ERRNO(%r14), %rax
    mov OLD_ERRNO(%r14), %ecx
    mov %ecx, (%rax)
    add CONFIG_ERRNO_TO_DLERROR(%rbp), %rax
    mov OLD_DLERROR(%r14), %rcx
    mov %rcx, (%rax)

leave_area:
    call unlock
    xor %edx, %edx
    mov $KEPT_STATE, %eax
    cmp %dl, CONFIG_HAS_XSAVE(%rbp)
    je 1f
    xrstor64 VECTORS(%r14)
    jmp 2f
1:  fxrstor64 VECTORS(%r14)
2:  pop %rsp
    mov %r14, %rdi
    mov $AREA_SIZE, %esi
    system_call __NR_munmap
    jmp end_turn

give_up:
    andl $0, STATE_ARMED(%rbx)
end_turn:
    lock andl $~BUSY_IN_STUB, STATE_BUSY(%rbx)
restore_signals:
    load SIG_SETMASK, rdi
    mov %rsp, %rsi
    xor %edx, %edx
    load 8, r10
    system_call __NR_rt_sigprocmask
    pop %rax
restore_registers:
    test %r15, %r15
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\register
    .endr
pass:
    pop %rbx
    ret $8

call_shim:
    mov PART(%r14), %rsi
    lea FILES(%r14), %rdx
    jmp *%r13

unlock:
    push %rax
1:  cmp CONFIG_LOCKS(%rbp), %r12
    je 2f
    sub $MUTEX_SIZE, %r12
    mov %r12, %rdi
    call *CONFIG_UNLOCK(%rbp)
    jmp 1b
2:  pop %rax
    ret

before_fork:
    mov state(%rip), %r9
    mov $MOST_NAPS, %r8d
    lock addl $BUSY_IN_FORK, STATE_BUSY(%r9)
1:  testb $BUSY_IN_STUB, STATE_BUSY(%r9)
    jz 2f
    call nap
    dec %r8d
    jnz 1b
2:  ret
after_fork:
    mov state(%rip), %rax
    lock subl $BUSY_IN_FORK, STATE_BUSY(%rax)
    ret
in_child:
    mov state(%rip), %rax
    andl $0, STATE_BUSY(%rax)
    ret

nap:
    push $NAP_NANOSECONDS
    push $0
    xor %edi, %edi
    xor %esi, %esi
    mov %rsp, %rdx
    xor %r10d, %r10d
    system_call __NR_ppoll
    pop %rax
    pop %rax
    ret

// The gate on prctl() calls this. The filter that is coming may forbid the calls above.
stub_disarm:
    push %rbx
    mov state(%rip), %rbx
    cmp $PR_SET_NO_NEW_PRIVS, %edi
    je 1f
    cmp $PR_SET_SECCOMP, %edi
    jne 2f
1:  cmpl $1, STATE_ARMED(%rbx)
    jne 2f
    movl $DISARMED_BY_SANDBOX, STATE_ARMED(%rbx)
2:  test %rbx, %rbx
    pop %rbx
    ret $8

stub_pointers:
state:
    .quad 0
config:
    .quad 0
stub_end:

    .section .note.GNU-stack, "", @progbits
