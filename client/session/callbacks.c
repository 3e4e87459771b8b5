#include "client/session/callbacks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "client/loader/libc.h"
#include "client/loader/library.h"
#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/session.h"

// The daemon wakes the thread at once. This is for a daemon that dies, and for a program
// that ends by letting its threads end.
static const uint64_t LOOK_PERIOD = MILLISECONDS(1000);

// A callback may be waiting for a lock that the thread which stops it holds.
static const uint64_t STOP_TIMEOUT = MILLISECONDS(1000);
static const uint64_t STOP_STEP = MILLISECONDS(1) / 10;

enum thread_state { THREAD_ABSENT, THREAD_RUNNING, THREAD_STOPPING };

// Both are sequentially consistent.
static _Atomic enum thread_state thread_state;
static _Atomic long thread_id; // 0 until it has started

static __typeof__(pthread_create) *volatile create_thread;
static atomic_flag has_started_thread = ATOMIC_FLAG_INIT;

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
    enum thread_state stopping = THREAD_STOPPING;

    thread_id = system_call(SYS_gettid);
    system_call(SYS_prctl, PR_SET_NAME, "heaptap");
    while (!atomic_compare_exchange_strong(&thread_state, &stopping, THREAD_ABSENT) &&
           !is_last_thread()) {
        uint32_t daemon_changes = presence_daemon_changes();
        session_refresh();
        session_check_daemon();
        for (uint32_t heap = 1; heap <= LAST_PROGRAM_HEAP; heap++)
            if (atomic_load_explicit(&heaps[heap].is_watched, memory_order_acquire))
                tell(&heaps[heap]);
        if (system_call(SYS_futex, &presence_page.shared.daemon_changes, FUTEX_WAIT, daemon_changes,
                        &period) == -EPERM)
            break;
        stopping = THREAD_STOPPING;
    }
    return unused;
}

static void wake_thread(void)
{
    system_call(SYS_futex, &presence_page.shared.daemon_changes, FUTEX_WAKE, INT32_MAX);
}

void callbacks_start_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t old;

    thread_id = 0;
    thread_state = THREAD_ABSENT;
    if (!create_thread || !system_begin(NEEDED_FOR_CALLBACKS))
        return;

    // What the C library allocates for the thread is not the program's.
    this_thread.forwarding++;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigprocmask(SIG_SETMASK, &all, &old);
    thread_state = THREAD_RUNNING;
    if (create_thread(&thread, &attributes, watch, NULL) != 0)
        thread_state = THREAD_ABSENT;
    sigprocmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    this_thread.forwarding--;
    system_end();
}

bool callbacks_stop_thread(void)
{
    enum thread_state state = THREAD_RUNNING;
    long process = system_call(SYS_getpid);

    if (thread_id == system_call(SYS_gettid) || session_is_borrowed() ||
        !atomic_compare_exchange_strong(&thread_state, &state, THREAD_STOPPING))
        return false;

    for (uint64_t waited = 0; waited < STOP_TIMEOUT; waited += clock_wait(STOP_STEP)) {
        if (thread_id && system_call(SYS_tgkill, process, thread_id, 0) < 0)
            break;
        wake_thread();
    }

    // The kernel forgets the thread's id and then its place in the process, under a lock that this
    // takes too.
    system_unblock_signals(system_block_signals());
    state = THREAD_STOPPING;
    return !atomic_compare_exchange_strong(&thread_state, &state, THREAD_RUNNING);
}

// The handler is registered this late so that it runs after the allocator's own, since starting a
// thread allocates.
static void start_first_thread(void)
{
    // Before glibc 2.34 a program may get libpthread only with a plugin, after the shim was bound.
    create_thread = pthread_create;
    if (!create_thread)
        create_thread = (__typeof__(pthread_create) *)library_resolve("pthread_create");
    libc_add_fork_handlers(NULL, NULL, callbacks_start_thread);
    callbacks_start_thread();
}

void callbacks_watch(uint32_t heap)
{
    uint32_t daemon_changes = presence_daemon_changes();

    tell(&heaps[heap]);
    atomic_store_explicit(&heaps[heap].is_watched, true, memory_order_release);
    if (!atomic_flag_test_and_set(&has_started_thread))
        start_first_thread();

    // The thread has passed this heap by if the session changed during its callback.
    if (daemon_changes != presence_daemon_changes())
        wake_thread();
}
