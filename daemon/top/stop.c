#include "daemon/top/stop.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum { DEADLINE_SECONDS = 10 };

// A bit for each signal, since two may come together.
static _Atomic unsigned pending, from_terminal;

void stop_set_deadline(void)
{
    alarm(DEADLINE_SECONDS);
}

// A terminal sends a hang-up to a session's leader alone.
static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == SI_KERNEL && number != SIGHUP)
        from_terminal |= 1U << number;
    if (!atomic_fetch_or(&pending, 1U << number))
        stop_set_deadline();
}

void stop_catch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction old;

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaction(numbers[i], &action, &old);
        if (numbers[i] == SIGHUP && old.sa_handler == SIG_IGN) // under nohup
            sigaction(SIGHUP, &old, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

struct stop stop_take(void)
{
    if (!pending)
        return (struct stop){0};

    int number = __builtin_ctz(pending);
    unsigned bit = 1U << number;
    alarm(0);
    pending &= ~bit;
    return (struct stop){number, atomic_fetch_and(&from_terminal, ~bit) & bit};
}
