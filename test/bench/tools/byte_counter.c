// A preload that adds up the bytes asked of glibc's malloc, and appends the sum to the file
// `counted` as each process exits. It shares no code with heaptap, whose totals it checks.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");

static _Atomic size_t total;

void *malloc(size_t size)
{
    total += size;
    return glibc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    total += count * size;
    return glibc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    total += size;
    return glibc_realloc(block, size);
}

__attribute__((destructor)) static void write_total(void)
{
    int file = open("counted", O_WRONLY | O_CREAT | O_APPEND, 0600);

    dprintf(file, "%zu\n", (size_t)total);
    close(file);
}
