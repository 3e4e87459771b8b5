// The code that finishes a transfer in another process. It is copied there, and never runs here.
//
// It starts with the registers of a call that moves the rest, and a `struct transfer_frame` on top
// of the stack. It needs no tracer, and any number of threads may be in it.
    .section .rodata
    .globl transfer_stub_code, transfer_stub_end
    .balign 8

transfer_stub_code:
    syscall
    pop %rcx // what had been moved
    test %rax, %rax
    js 1f    // an error is for the next call to find
    add %rax, %rcx
1:  mov %rcx, %rax
    pop %rsi
    pop %rdx
    pop %rcx
    pop %rsp
    jmp *%rcx
transfer_stub_end:

    .section .note.GNU-stack, "", @progbits
