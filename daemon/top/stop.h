// The signals that ask `heaptap top` to stop.
#pragma once

#include <stdbool.h>

struct stop {
    int signal;            // or 0
    bool is_from_terminal; // and so it has reached a command of ours too
};

// From now on these signals interrupt poll(). One that is not taken sets the deadline.
void stop_catch_signals(void);

// A signal that has come and has not been taken, if any.
struct stop stop_take(void);

// Has SIGALRM end the process in a while, so that a daemon that never answers cannot hold it.
void stop_set_deadline(void);
