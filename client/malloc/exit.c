#include "client/malloc/exit.h"

#include "client/loader/libc.h"
#include "client/malloc/clearing.h"
#include "client/malloc/shim.h"
#include "client/stream/channel.h"

// A search for leaks takes as long as it takes, so long as the daemon's heart beats.
static const uint64_t LONGEST_WAIT = MILLISECONDS(3000), LONGEST_SILENCE = MILLISECONDS(10000);

// Thousands of processes may wait at once, and their waking must not starve the daemon.
static const uint64_t FIRST_NAP = MILLISECONDS(1) / 4, LONGEST_NAP = MILLISECONDS(1000);

static bool is_clearing;

// Only one thread may wait.
static bool take_turn(_Atomic uint32_t *state)
{
    uint32_t watched = EXIT_WATCHED;

    return *state == EXIT_WATCHED && session_is_own() &&
           atomic_compare_exchange_strong(state, &watched, EXIT_BEGUN);
}

// Returns how long it slept. Any more than it asked for may be time for which it was stopped.
static uint64_t nap(uint64_t waited)
{
    uint64_t wanted = waited / 8 < LONGEST_NAP ? FIRST_NAP + waited / 8 : LONGEST_NAP;
    uint64_t start = clock_now();
    uint64_t counted = clock_wait(wanted);

    return counted < wanted && clock_now() - start >= wanted ? wanted : counted;
}

static void wait_for_daemon(_Atomic uint32_t *state, bool is_patient)
{
    const struct ring_status *status = channel_status();
    uint32_t heartbeat = status->heartbeat;
    uint64_t deadline = is_patient ? LONGEST_SILENCE : LONGEST_WAIT;

    *state = EXIT_WAITING;
    for (uint64_t waited = 0;
         waited < deadline && *state == EXIT_WAITING && !channel_is_deserted();) {
        waited += nap(waited);
        if (is_patient && heartbeat != status->heartbeat) {
            heartbeat = status->heartbeat;
            deadline = waited + LONGEST_SILENCE;
        }
    }
}

static void wait_for_account(__attribute__((unused)) void *unused)
{
    struct ring_status *status = channel_status();

    if (status && take_turn(&status->exit_state))
        wait_for_daemon(&status->exit_state, false);
}

// Its frame holds nothing of the program's, and may hold stale pointers.
static __attribute__((noinline)) void wait_below_live_stack(void)
{
    struct ring_status *status = channel_status();

    if (!status || !take_turn(&status->scan_state))
        return;
    status->clears_blocks = is_clearing;
    status->exit_stack = (uintptr_t)__builtin_dwarf_cfa();
    status->exit_thread_pointer = (uintptr_t)__builtin_thread_pointer();
    wait_for_daemon(&status->scan_state, true);
    KEEP_FRAME();
}

// The callers' registers are roots, and so go on the stack.
static __attribute__((noinline)) void wait_for_scan(__attribute__((unused)) void *unused)
{
    __builtin_unwind_init();
    wait_below_live_stack();
    KEEP_FRAME();
}

void exit_wait_now(void)
{
    wait_for_account(NULL);
    wait_for_scan(NULL);
}

// The account comes before the program's destructors, since its other threads run on meanwhile.
void exit_watch(void)
{
    const struct ring_status *status = channel_status();

    this_thread.forwarding++;
    if (status->exit_state == EXIT_WATCHED)
        libc_at_start_of_exit(wait_for_account);
    if (status->scan_state == EXIT_WATCHED) {
        libc_at_end_of_exit(wait_for_scan);
        is_clearing = clearing_start();
    }
    this_thread.forwarding--;
}
