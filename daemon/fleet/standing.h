// The session that the daemon's own options ask for. It has no file and no end, so it drops the
// processes that ended long ago, and it is started again if the memory budget ends it.
#pragma once

#include "daemon/fleet/http/http.h"

struct standing;

// The settings must outlive it. So must `http`, which may be NULL.
int standing_create(struct standing **created, struct server *server,
                    const Control__Settings *settings, const struct http *http,
                    struct error *error);
void standing_destroy(struct standing *standing);

// Call it for every session that ends.
void standing_note_end(struct standing *standing, const struct session *session);
