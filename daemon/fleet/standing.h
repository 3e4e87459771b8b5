// The session that the daemon's own options ask for. It has no file and no end, so it drops the
// processes that ended long ago, and it is started again if the memory budget ends it.
#pragma once

#include "daemon/server/server.h"

struct standing;

// Returns a time on the monotonic clock: a process that ended after it has yet to be accounted for.
typedef uint64_t interest_finder(void *context, const struct session *session);

// The settings must outlive it.
int standing_create(struct standing **created, struct server *server,
                    const Control__Settings *settings, interest_finder *oldest_interest,
                    void *context, struct error *error);
void standing_destroy(struct standing *standing);

// Call it for every session that ends.
void standing_note_end(struct standing *standing, const struct session *session);
