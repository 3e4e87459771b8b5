// A program can make the cycle counter fault, and both session_now() and the C library's clock read
// it. The setting passes to new threads and children, so from then on the kernel is asked instead.
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "client/malloc/shim.h"

static int (*next_prctl)(int option, ...);

__attribute__((constructor)) static void find_next_prctl(void)
{
    next_prctl = dlsym(RTLD_NEXT, "prctl");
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
        atomic_store_explicit(&system_counter_faults, true, memory_order_relaxed);
    return next_prctl(option, words[0], words[1], words[2], words[3]);
}
