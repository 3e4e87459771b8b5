// What happens when the library is loaded, when the process forks, and when it exits.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include "client/core/core.h"
#include "client/core/session.h"
#include "client/exact/ledger.h"
#include "client/unwind/unwinder.h"

typedef void constructor(int argc, char **argv, char **environment);

static const struct link_map *module_of(const void *address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

// The shim's constructor runs before all others, so that it sees what they allocate. That includes
// the C library's, which records the arguments and the environment. Our dlopen() would run it with
// neither, so it is run here first; running it again changes nothing.
static void start_c_library(int argc, char **argv, char **environment)
{
    const struct link_map *library = module_of(dlsym(RTLD_NEXT, "gnu_get_libc_version"));
    constructor **constructors = NULL;
    size_t count = 0;

    for (const ElfW(Dyn) *entry = library ? library->l_ld : NULL; entry && entry->d_tag; entry++) {
        if (entry->d_tag == DT_INIT_ARRAY)
            constructors = (constructor **)(library->l_addr + entry->d_un.d_ptr);
        else if (entry->d_tag == DT_INIT_ARRAYSZ)
            count = entry->d_un.d_val / sizeof *constructors;
    }
    for (size_t i = 0; constructors && i < count; i++)
        constructors[i](argc, argv, environment);
}

// A plugin that holds the primary core must outlive the threads and the copies that use it.
static void stay_loaded(void)
{
    const struct link_map *own = module_of(&own_core);

    if (own && own->l_name[0])
        dlopen(own->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void core_before_fork(void)
{
    ledger_before_fork();
    unwinder_before_fork();
}

void core_after_fork_in_parent(void)
{
    unwinder_after_fork();
    ledger_after_fork();
}

void core_after_fork_in_child(void)
{
    core_after_fork_in_parent();
    session_after_fork();
}

__attribute__((constructor(101))) static void start_up(int argc, char **argv, char **environment)
{
    if (core_primary() != &own_core)
        return;

    int saved_errno = errno;
    bool is_first = shim_start && !environ;
    if (is_first)
        start_c_library(argc, argv, environment);

    uint32_t flags = 0;
    if (shim_start)
        flags = shim_start();
    else
        stay_loaded();
    if (!unwinder_start(is_first))
        flags |= HELLO_WITHOUT_UNWINDER;
    dlerror(); // leaves the program no message of ours

    pthread_atfork(core_before_fork, core_after_fork_in_parent, core_after_fork_in_child);
    session_start_up(flags);
    errno = saved_errno;
}

// The session goes on, since other destructors have yet to allocate and free. The presence file is
// left for a sweep: by now a sandbox may forbid the call that would remove it.
__attribute__((destructor)) static void shut_down(void)
{
    if (session_number())
        atomic_store_explicit(&channel_status()->has_called_exit, 1, memory_order_relaxed);
}
