// Passes the recorder's signals on to the command, except those that reached it by themselves.
#pragma once

#include <event2/event.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/server/witness.h"

// All that can be caught, but for those of job control. The recorder blocks them.
void signal_relay_fill(sigset_t *signals);

// `witness` must outlive it.
struct signal_relay *signal_relay_create(struct event_base *base, pid_t command,
                                         struct witness *witness);

// Call it before the command's pid can be reused. Signals that it still holds are dropped.
void signal_relay_destroy(struct signal_relay *relay);

void signal_relay_take(struct signal_relay *relay, const struct signalfd_siginfo *info);
