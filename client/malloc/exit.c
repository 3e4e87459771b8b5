#include "client/malloc/exit.h"

#include "client/loader/libc.h"
#include "client/malloc/shim.h"
#include "client/stream/channel.h"

static const uint64_t LONGEST_WAIT = MILLISECONDS(3000);
static const uint64_t FIRST_STEP = MILLISECONDS(1) / 20;

void exit_wait_for_account(void)
{
    struct ring_status *status = channel_status();
    uint32_t watched = EXIT_WATCHED;

    if (!status || status->exit_state != EXIT_WATCHED || !session_is_own() ||
        !atomic_compare_exchange_strong(&status->exit_state, &watched, EXIT_WAITING))
        return;
    for (uint64_t waited = 0;
         waited < LONGEST_WAIT && status->exit_state == EXIT_WAITING && !channel_is_deserted();)
        waited += clock_wait(FIRST_STEP + waited / 16);
}

static void on_exit_begun(void *unused)
{
    (void)unused;
    exit_wait_for_account();
}

// The wait comes before the program's destructors, since its other threads run on meanwhile.
void exit_watch(void)
{
    if (channel_status()->exit_state != EXIT_WATCHED)
        return;
    this_thread.forwarding++;
    libc_at_start_of_exit(on_exit_begun);
    this_thread.forwarding--;
}
