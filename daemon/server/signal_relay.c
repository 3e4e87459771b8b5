#include "daemon/server/signal_relay.h"

#include <unistd.h>

#include "daemon/base/array.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"

// A signal that came for us alone, and waits in case the group's follows.
struct held_signal {
    struct signalfd_siginfo info;
    uint64_t due;
    bool is_cancelled;
};

struct signal_relay {
    pid_t command;
    struct witness *witness;
    struct event *timer;
    ARRAY(struct held_signal) held; // oldest first
    size_t released;                // how many of them are done with
};

void signal_relay_fill(sigset_t *signals)
{
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};

    sigfillset(signals);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++)
        sigdelset(signals, left_alone[i]);
}

static void pass_on(const struct signal_relay *relay, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_QUEUE)
        sigqueue(relay->command, (int)info->ssi_signo,
                 (union sigval){.sival_ptr = (void *)(uintptr_t)info->ssi_ptr});
    else
        kill(relay->command, (int)info->ssi_signo);
}

// Real-time signals queue, so each counts. Two others that come together are one to the kernel too.
static bool can_merge(int number)
{
    return number < SIGRTMIN;
}

// The group has had this signal, so copies that came just before or after it add nothing.
static void merge_copies(struct signal_relay *relay, int number)
{
    sigset_t wanted;

    array_for_each (signal, &relay->held)
        signal->is_cancelled |= (int)signal->info.ssi_signo == number;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    sigtimedwait(&wanted, NULL, &(struct timespec){0});
}

// A terminal sends these to a whole group. It sends a hang-up to a session's leader alone.
static bool is_from_terminal(const struct signalfd_siginfo *info)
{
    return info->ssi_code == SI_KERNEL &&
           (info->ssi_signo == SIGINT || info->ssi_signo == SIGQUIT || info->ssi_signo == SIGWINCH);
}

// Deals with the signal if the whole group had it, and says whether it did.
static bool settle_if_for_group(struct signal_relay *relay, const struct signalfd_siginfo *info,
                                pid_t sender)
{
    int number = (int)info->ssi_signo;

    if (!witness_has_seen(relay->witness, number, sender) && !is_from_terminal(info))
        return false;
    if (can_merge(number))
        merge_copies(relay, number);

    // A command that has left the group has missed it. Unprofiled, it would have left the
    // terminal's group too, unless it was the leader.
    if (getpgid(relay->command) != getpgrp() && (pid_t)info->ssi_pid != relay->command &&
        (!is_from_terminal(info) || getpgrp() == getpid()))
        pass_on(relay, info);
    return true;
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct signal_relay *relay = argument;

    (void)fd, (void)events;
    for (; relay->released < relay->held.count; relay->released++) {
        const struct held_signal *signal = &relay->held.items[relay->released];
        uint64_t now = units_now();
        if (signal->due > now) {
            evtimer_add(relay->timer,
                        (&(struct timeval){0, (suseconds_t)(signal->due - now) / 1000}));
            return;
        }
        if (!signal->is_cancelled && !settle_if_for_group(relay, &signal->info, ANY_SENDER))
            pass_on(relay, &signal->info);
    }
    relay->held.count = relay->released = 0;
}

void signal_relay_take(struct signal_relay *relay, const struct signalfd_siginfo *info)
{
    pid_t sender = (pid_t)info->ssi_pid;

    if (settle_if_for_group(relay, info, sender) || sender == relay->command)
        return;
    if (!can_merge((int)info->ssi_signo)) {
        pass_on(relay, info);
        return;
    }
    *array_push(&relay->held) =
        (struct held_signal){*info, units_now() + WITNESS_GRACE_MICROSECONDS * UINT64_C(1000)};
    on_timer(-1, 0, relay);
}

struct signal_relay *signal_relay_create(struct event_base *base, pid_t command,
                                         struct witness *witness)
{
    struct signal_relay *relay = memory_zeroed(1, sizeof *relay);

    *relay = (struct signal_relay){command, witness, evtimer_new(base, on_timer, relay)};
    return relay;
}

void signal_relay_destroy(struct signal_relay *relay)
{
    event_free(relay->timer);
    array_free(&relay->held);
    free(relay);
}
