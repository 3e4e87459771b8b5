// Refuses the client's own requests for memory, from number STARVE_FIRST to number STARVE_LAST,
// and makes the folder `starved` to show that it did. The program's requests are left alone.
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/kernel.h"

__typeof__(kernel_call_six) __real_kernel_call_six, __wrap_kernel_call_six;

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

static bool is_refused(void)
{
    static _Atomic long requests;
    long request = ++requests;

    return request >= setting("STARVE_FIRST") && request <= setting("STARVE_LAST");
}

long __wrap_kernel_call_six(long number, long a, long b, long c, long d, long e, long f)
{
    if ((number == SYS_mmap || number == SYS_mremap) && is_refused()) {
        __real_kernel_call_six(SYS_mkdirat, AT_FDCWD, (long)"starved", S_IRWXU, 0, 0, 0);
        return -ENOMEM;
    }
    return __real_kernel_call_six(number, a, b, c, d, e, f);
}
