// Keeps the daemon within its memory budget. Near the limit, the session that holds the most is
// sampled more coarsely, which slows the arrival of new stacks and live samples. At the limit it is
// ended. Its profile says which happened.
#pragma once

#include "daemon/server/session/session.h"

struct budget {
    uint64_t limit;
    uint64_t coarsened_at; // the memory in use when a session was last coarsened
};

// Call it several times a second. Returns whether it stopped a session.
bool budget_enforce(struct budget *budget, struct session *const *sessions, size_t count);
