// The steps of a hook that C cannot express.
#include "client/hooks/frame.h"

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define PC_RELATIVE 0x1b

// In the order of `struct hooked_call`: every register that a call may change.
.macro each_register action
    .set offset, CALL_REGISTERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
    \action \register
    .set offset, offset + 8
    .endr
.endm
.macro save register
    mov %\register, offset(%rsp)
.endm
.macro restore register
    mov offset(%rsp), %\register
.endm

    .text

// A trampoline comes here from a function's entry, having pushed the address of its `struct hook`.
// That begins with the address of the function's copy.
FUNCTION(careful_enter)
    .cfi_personality PC_RELATIVE, careful_unwind
    .cfi_def_cfa_offset 16
    push %rbp
    .cfi_def_cfa_offset 24
    .cfi_offset %rbp, -24
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $CALL_SIZE, %rsp
    and $-16, %rsp

    each_register save
    mov 8(%rbp), %rsi
    mov (%rsi), %rax
    mov %rax, 8(%rbp)
    mov %rsp, %rdi
    lea 16(%rbp), %rdx
    call careful_before
    test %al, %al
    each_register restore
    jnz 1f

    // No signal's frame is put this close below the stack pointer.
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 16
    .cfi_restore %rbp
    add $8, %rsp
    .cfi_def_cfa_offset 8
    jmp *-8(%rsp)

1:  .cfi_restore_state
    call *8(%rbp)
    .globl careful_return_address
    .hidden careful_return_address
careful_return_address:
    each_register save
    mov %rsp, %rdi
    call careful_after
    each_register restore
    leave
    .cfi_def_cfa %rsp, 16
    .cfi_restore %rbp
    add $8, %rsp
    .cfi_def_cfa_offset 8
    ret
END(careful_enter)

// void call_keeping_vectors(void *argument, void (*function)(void *), bool has_xsave)
#define KEPT_STATE 0xe7 // x87, SSE, AVX and AVX-512
#define STATE_SIZE 2688
#define STATE_HEADER 512
FUNCTION(call_keeping_vectors)
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $STATE_SIZE, %rsp
    and $-64, %rsp
    test %dl, %dl
    jnz 1f

    fxsave64 (%rsp)
    call *%rsi
    fxrstor64 (%rsp)
    jmp 2f

1:  xor %edx, %edx
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
    mov %rdx, STATE_HEADER + 8 * \word(%rsp)
    .endr
    mov $KEPT_STATE, %eax
    xsave64 (%rsp)
    call *%rsi
    xor %edx, %edx
    mov $KEPT_STATE, %eax
    xrstor64 (%rsp)

2:  leave
    .cfi_def_cfa %rsp, 8
    ret
END(call_keeping_vectors)

// Calls the function in %r9 with `forwarding` raised, which an exception lowers again.
FUNCTION(call_forwarding)
    .cfi_personality PC_RELATIVE, forwarding_unwind
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    mov this_thread@gottpoff(%rip), %rbx
    incl %fs:THREAD_FORWARDING(%rbx)
    call *%r9
    decl %fs:THREAD_FORWARDING(%rbx)
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
END(call_forwarding)

    .section .note.GNU-stack, "", @progbits
