// Stands in for Go 1.21 and later, whose runtime.asmcgocall has a frame of its own, and saves the
// goroutine and its depth at the very top of the C stack. It allocates 1000 bytes through a sound
// goroutine, and then 1 byte through each of several that are nonsense.
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "site.h"

enum { STACK = 4096, WORDS = STACK / 8 };

void switch_from_go(size_t size, const void *goroutine, uintptr_t depth, const void *frame);
void leaf(size_t size);
extern const char in_go_caller[], in_go_start[];

__asm__(".text\n"
        ".type switch_from_go, @function\n"
        "switch_from_go:\n"
        "    push %rbp\n"
        "    push %rsi\n"
        "    push %rdx\n"
        "    mov %rcx, %rbp\n"
        "    call leaf\n"
        "    jmp 1f\n"
        "    mov 8(%rsp), %rdi\n"
        "    mov 8(%rdi), %rsi\n"
        "    sub (%rsp), %rsi\n"
        "1:  add $16, %rsp\n"
        "    pop %rbp\n"
        "    ret\n"
        ".size switch_from_go, . - switch_from_go\n"
        ".type go_caller, @function\n"
        "go_caller: nop\n"
        "in_go_caller: .fill 64, 1, 0x90\n"
        ".size go_caller, . - go_caller\n"
        ".type go_start, @function\n"
        "go_start: nop\n"
        "in_go_start: .fill 64, 1, 0x90\n"
        ".size go_start, . - go_start\n");

SITE void leaf(size_t size)
{
    keep(malloc(size));
}

int main(void)
{
    static _Alignas(STACK) uintptr_t stack[WORDS];
    uintptr_t *top = stack + WORDS;
    char *hole = mmap(NULL, STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    top[-8] = (uintptr_t)&top[-4];
    top[-7] = (uintptr_t)in_go_caller;
    top[-3] = (uintptr_t)in_go_start;
    uintptr_t sound[] = {(uintptr_t)stack, (uintptr_t)top};
    switch_from_go(1000, sound, 64, &top[-8]);

    uintptr_t unmapped[] = {0, (uintptr_t)hole + STACK};
    switch_from_go(1, NULL, 64, &top[-8]);
    switch_from_go(1, hole, 64, &top[-8]);
    switch_from_go(1, unmapped, 64, hole);
    switch_from_go(1, sound, 63, &top[-8]);
    switch_from_go(1, sound, UINTPTR_MAX, NULL);
    return 0;
}
