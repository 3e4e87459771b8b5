// Refuses the client's own requests for memory, from number STARVE_FIRST to number STARVE_LAST,
// and makes the folder `starved` to show that it did. The program's requests are left alone.
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// As system_call_six() calls it.
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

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

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if ((number == SYS_mmap || number == SYS_mremap) && is_refused()) {
        mkdir("starved", S_IRWXU);
        errno = ENOMEM;
        return -1;
    }
    return __real_syscall(number, a, b, c, d, e, f);
}
