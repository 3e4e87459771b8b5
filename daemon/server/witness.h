// Tells a signal that was sent to our process group from one that was sent to us alone, which the
// kernel does not. The witness is an idle child in our group, so it gets only the first kind.
//
// It is a program of its own with another name, since whoever signals every heaptap by its name or
// its file must not reach the witness too.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define WITNESS_PROGRAM "signal-witness"

// timeout(1) and systemd signal one process, and the rest just afterwards. A signal that seems to
// be for us alone waits this long, and then the witness is asked again.
enum { WITNESS_GRACE_MICROSECONDS = 50000, ANY_SENDER = -1 };

// A zeroed one is absent, and has seen nothing.
struct witness {
    pid_t pid;
    int socket;
};

// The witness is absent if `program` is NULL or cannot be started. If we are killed, it removes
// `socket_path` and its folder, unless that is NULL.
struct witness witness_start(const char *program, const char *socket_path);
void witness_stop(struct witness *witness);

// Whether it has had that signal from that sender since it was last asked about that signal.
bool witness_has_seen(struct witness *witness, int number, pid_t sender);
