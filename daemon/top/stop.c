#include "daemon/top/stop.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum { DEADLINE_SECONDS = 10 };

static volatile sig_atomic_t pending, is_from_terminal;

void stop_set_deadline(void)
{
    alarm(DEADLINE_SECONDS);
}

// A terminal sends a hang-up to a session's leader alone.
static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (!pending)
        stop_set_deadline();
    is_from_terminal = info->si_code == SI_KERNEL && number != SIGHUP;
    pending = number;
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
    struct stop stop = {pending, is_from_terminal};

    if (stop.signal) {
        pending = 0;
        alarm(0);
    }
    return stop;
}
