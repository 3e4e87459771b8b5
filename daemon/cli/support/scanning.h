// Searches the running processes of a daemon's session for leaks, with our own rights.
#pragma once

#include "daemon/cli/support/remote.h"

// The verdicts go into the session's profile, as does the cause for a process that cannot be
// searched. It fails only if the daemon does.
int scanning_search_session(const struct remote *remote, const char *session, struct error *error);
