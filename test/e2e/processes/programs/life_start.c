// Prints what start-up leaves for a program, and what allocations leave of its state.
// With -DLIBRARY it is a library whose constructor prints what it is given.
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include "site.h"

static void describe(const char *moment, int argc, char **argv, char **environment)
{
    printf("%s: %d arguments, the last %s; called %s or %s; COLOUR=%s; environ is %s\n", moment,
           argc, argv[argc - 1], program_invocation_name, program_invocation_short_name,
           getenv("COLOUR"), environment == environ ? "given" : "another");
}

#ifdef LIBRARY
__attribute__((constructor)) static void construct(int argc, char **argv, char **environment)
{
    describe(LIBRARY, argc, argv, environment);
}
#else
SITE static void in_preinit(void)
{
    keep(malloc(1000));
}

__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = in_preinit;

SITE static void churn(void)
{
    for (int size = 1; size <= 1000; size++)
        free(keep(realloc(keep(malloc(size)), 2 * size)));
}

int main(int argc, char **argv, char **environment)
{
    int first_errno = errno;
    printf("errno %d, dlerror %s, flags %d, single-threaded %d\n", first_errno, dlerror() ?: "none",
           fetestexcept(FE_ALL_EXCEPT), __libc_single_threaded);
    describe("main", argc, argv, environment);
    if (!dlopen("./plugin.so", RTLD_NOW))
        return 1;

    dlopen("./absent.so", RTLD_NOW);
    fesetround(FE_UPWARD);
    errno = EDOM;
    churn();
    int last_errno = errno;
    printf("errno kept %d, flags %d, rounding kept %d\n", last_errno == EDOM,
           fetestexcept(FE_ALL_EXCEPT), fegetround() == FE_UPWARD);
    printf("dlerror kept %d\n", dlerror() != NULL);

    feenableexcept(FE_ALL_EXCEPT);
    churn();
}
#endif
