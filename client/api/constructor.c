// Starts libheaptap. The shim has a constructor of its own.
#include <errno.h>

#include "client/api/core.h"
#include "client/api/start_up.h"
#include "client/api/watched_calls.h"
#include "client/loader/libc.h"
#include "client/session/sandbox.h"

__attribute__((constructor(101))) static void start_library(void)
{
    int saved_errno = errno;

    // A plugin that holds the primary core must outlive the threads and the copies that use it.
    if (core_primary() == &own_core) {
        sandbox_start();
        libc_keep_loaded(&own_core);
        watched_calls_redirect();
        start_up_core(0, false);
    }
    errno = saved_errno;
}
