// Keeps a server within its memory budget. Near the limit a session is sampled more coarsely, which
// slows the arrival of new stacks and live samples. At the limit it is ended. Its profile says
// which happened.
#pragma once

#include "daemon/server/session/session.h"

// The budget of `heaptap record -- COMMAND`, which competes for memory with its command.
struct launch_budget {
    uint64_t limit;
    bool is_default;      // and so it shrinks when memory is short
    uint64_t present;     // the limit, after that
    uint64_t measured_at; // the memory in use when `present` was worked out
    uint64_t measuring_time;
};

// Call it before the session has a thread. `limit` is 0 for the default.
struct launch_budget budget_for_launch(uint64_t limit);

// Call it before the session has clients.
void budget_fit_rings(const struct launch_budget *budget, struct session *session);

// Call it often while the session runs. It may end the session.
void budget_enforce_launch(struct launch_budget *budget, struct session *session);
