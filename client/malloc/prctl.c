// A program can make the cycle counter fault, and both our clock and the C library's read
// it. The setting passes to new threads and children, so from then on the kernel is asked instead.
#include <stdarg.h>
#include <sys/prctl.h>

#include "client/loader/libc.h"
#include "client/malloc/shim.h"

static int (*next_prctl)(int option, ...);

__attribute__((constructor)) static void find_next_prctl(void)
{
    next_prctl = libc_next("prctl");
}

// It takes four arguments whatever the option, as the C library's does.
EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;

    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);

    if (!next_prctl)
        find_next_prctl();
    if (option == PR_SET_TSC && (unsigned)words[0] == PR_TSC_SIGSEGV)
        clock_use(&KERNEL_CLOCK);
    return next_prctl(option, words[0], words[1], words[2], words[3]);
}
