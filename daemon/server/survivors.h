// The processes that a recorded command leaves running. Some have joined the session, some wait for
// its answer, and some have yet to connect.
#pragma once

#include "daemon/server/session/internal.h"

// Notes them in the session, which must still have its clients. `socket_path` is the listener's,
// and `start` is when the recorder started, as in `struct process`.
void survivors_note(struct session *session, struct listener *listener, const char *socket_path,
                    uint64_t start, const char *advice);
