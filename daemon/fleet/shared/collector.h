// Asks every session for a copy of its recording, on the event loop, and waits only so long.
//
// A session can be held up for good, as by a dead file server. Its newest copy then stands in, so
// that its totals neither fall nor are counted again when it comes back.
#pragma once

#include "daemon/server/server.h"

enum reading_kind {
    READING_TOTALS,
    READING_HISTORY,  // with the snapshots
    READING_ACCOUNTS, // with the sessions that have ended since the last of this kind
};

struct copy {
    struct session_id session_id;
    int fd;            // -1 for a late session with nothing to stand in
    uint64_t stand_in; // 0 unless the session is late; it differs for each copy
};

typedef ARRAY(struct copy) copy_list;

void copies_close(copy_list *copies);

struct copier;

struct copier *copier_create(struct server *server, void (*on_ready)(void *context), void *context);
void copier_destroy(struct copier *copier);

// Begins a round, which ends with on_ready(), perhaps before this returns.
void copier_begin(struct copier *copier, enum reading_kind kind);

// Appends the round's copies, which the caller closes, after a failure too.
int copier_take(struct copier *copier, copy_list *copies, struct error *error);

// Records that the round's copies have been accounted for.
void copier_settle(struct copier *copier);

// Takes the last totals of a session that has ended for the next READING_ACCOUNTS. False if it
// cannot.
bool copier_keep(struct copier *copier, struct session *session);

// Call it for every session that ends, after any copier_keep().
void copier_note_end(struct copier *copier, const struct session *session);
