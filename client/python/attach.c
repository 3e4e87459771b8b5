// What happens when `heaptap record --python -p` loads this module into an interpreter. The module
// is then never imported, and its hooks last as long as the session.
#include "client/python/provider.h"

#include "client/base/lock.h"
#include "client/loader/library.h"
#include "client/python/allocators.h"
#include "client/python/domains.h"

enum { JOIN_TIMEOUT_SECONDS = 10 };

static const uint64_t LOCK_TIMEOUT = MILLISECONDS(1000);

// The GIL does not order an attach, so this guards the hooks and what follows.
static struct lock lock;
static uint32_t heap;
static time_t join_deadline; // 0 once a session has been seen
static uint64_t last_epoch_in_session;

// This clock needs neither a system call nor the cycle counter, which a sandbox may forbid.
static time_t seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec;
}

// Only the hooks close the provider at a shutdown, and starting Python may drop them.
static void open_if_running(void)
{
    if (Py_IsInitialized() && !Py_IsFinalizing())
        provider_open();
}

// While the process is joining, one thread may see the session before another does. The epoch
// changes once all can.
static void follow_session(void)
{
    if (lock_peek(&lock) || !lock_acquire(&lock, 0))
        return;

    uint64_t epoch = __atomic_load_n(heaptap_session_epoch(), __ATOMIC_ACQUIRE);
    if (heaptap_stack_depth()) {
        join_deadline = 0;
        last_epoch_in_session = epoch;
        open_if_running();
    } else if (join_deadline ? seconds_now() > join_deadline : epoch != last_epoch_in_session) {
        provider_close();
        domains_pause(true);
        allocators_unhook();
    }
    lock_release(&lock);
}

static bool is_another_copy(const struct library *library, void *own_address)
{
    return !library_holds(library, own_address) && library->symbols &&
           library_find(library, "PyInit__native") &&
           notes_find(library->base, library->segments, OWN_NOTE_NAME, NOTE_ADAPTER,
                      &(uint32_t){0});
}

__attribute__((visibility("default"))) const char *heaptap_python_attach(void);

// None of this needs a running interpreter, or a lock that the calling thread may hold.
const char *heaptap_python_attach(void)
{
    // The program has imported heaptap, whose hooks serve every session.
    if (library_search(is_another_copy, &heap))
        return NULL;

    if (!heap) {
        heap = allocators_register_heap();
        if (!heap)
            return "the libheaptap that it has loaded cannot take more heaps";
        domains_redirect(heap); // if it cannot, extensions' blocks are still in libc.malloc
        provider_start();
    }

    // A forked child may have to go on without the lock.
    lock_acquire(&lock, LOCK_TIMEOUT);
    join_deadline = seconds_now() + JOIN_TIMEOUT_SECONDS;
    allocators_hook(heap, follow_session);
    domains_pause(false);
    open_if_running();
    lock_release(&lock);
    return NULL;
}
