#include "client/session/callbacks.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/session.h"

// The daemon wakes the thread at once. This is for a daemon that dies, and for a program
// that ends by letting its threads end.
static const uint64_t LOOK_PERIOD = MILLISECONDS(1000);

static pthread_once_t thread_once = PTHREAD_ONCE_INIT;

static void tell(struct AHeapInfo *heap)
{
    AHeapProfileEnableCallbackInfo enabled;
    uint32_t was_in = heap->told_session;
    uint32_t now_in;

    if (!session_look_at_heap((uint32_t)(heap - heaps), &now_in, &enabled.interval) ||
        was_in == now_in)
        return;
    heap->told_session = now_in;
    if (was_in && heap->on_disable)
        heap->on_disable(heap->disable_data, &(AHeapProfileDisableCallbackInfo){0});
    if (now_in && heap->on_enable)
        heap->on_enable(heap->enable_data, &enabled);
}

// After main() calls pthread_exit(), the process ends when its last thread does.
static bool is_last_thread(void)
{
    enum { DOTS_LEADER_AND_US = 4 };
    struct stat tasks = {0};
    char path;

    // The leader stays in /proc as a zombie, which has no executable.
    return system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
           tasks.st_nlink <= DOTS_LEADER_AND_US &&
           system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &path, 1) < 0;
}

static void *watch(void *unused)
{
    struct timespec period = clock_duration(LOOK_PERIOD);

    pthread_setname_np(pthread_self(), "heaptap");
    while (!is_last_thread()) {
        uint32_t daemon_changes = presence_daemon_changes();
        session_refresh();
        session_check_daemon();
        for (uint32_t heap = 1; heap <= LAST_PROGRAM_HEAP; heap++)
            if (atomic_load_explicit(&heaps[heap].is_watched, memory_order_acquire))
                tell(&heaps[heap]);
        system_call(SYS_futex, &presence_page.shared.daemon_changes, FUTEX_WAIT, daemon_changes,
                    &period);
    }
    return unused;
}

static void start_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;

    // What the C library allocates for the thread is not the program's.
    this_thread.forwarding++;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_create(&thread, &attributes, watch, NULL);
    pthread_attr_destroy(&attributes);
    this_thread.forwarding--;
}

// The handler is registered this late so that it runs after the allocator's own, since starting a
// thread allocates.
static void start_first_thread(void)
{
    pthread_atfork(NULL, NULL, start_thread);
    start_thread();
}

void callbacks_watch(uint32_t heap)
{
    uint32_t daemon_changes = presence_daemon_changes();

    tell(&heaps[heap]);
    atomic_store_explicit(&heaps[heap].is_watched, true, memory_order_release);
    pthread_once(&thread_once, start_first_thread);

    // The thread has passed this heap by if the session changed during its callback.
    if (daemon_changes != presence_daemon_changes())
        system_call(SYS_futex, &presence_page.shared.daemon_changes, FUTEX_WAKE, 1);
}
