// An allocator whose free() starts with a loop, so that no jump can take the place of its start.
#include <stddef.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return __libc_realloc(block, size);
}

// The hlts leave no padding that a short jump could lead to.
__asm__(".text\n"
        ".rept 160; hlt; .endr\n"
        ".globl free\n"
        ".type free, @function\n"
        "free:\n"
        "    .cfi_startproc\n"
        "    stc\n"
        "1:  cmc\n"
        "    jnc 1b\n"
        "    jmp *__libc_free@GOTPCREL(%rip)\n"
        "    .cfi_endproc\n"
        ".size free, . - free\n"
        ".rept 160; hlt; .endr\n");
