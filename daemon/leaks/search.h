// Searches a process for leaks. It stops the process, so only the command does it.
#pragma once

#include "daemon/leaks/scan.h"

// The way to the session, which may be taken from any thread.
struct scan_session {
    // Lists the blocks anew. False if that cannot be done.
    bool (*list)(void *context, pid_t pid, struct scan *scan);

    // Takes the verdicts, or the doubt. It is called once. A process that waits in exit() may then
    // go on.
    void (*deliver)(void *context, struct scan *scan);
    void *context;
};

// It starts from the session's list, and frees that.
void search_for_leaks(struct scan *scan, const struct scan_session *session);
