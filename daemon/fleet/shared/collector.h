// Asks every session for a copy of its recording, on the event loop, with a timeout.
//
// A session can be held up for good, as by a dead file server. Its newest copy is then used again,
// so that its totals neither fall nor are counted twice when it comes back.
#pragma once

#include "daemon/server/server.h"

enum collect_kind {
    COLLECT_TOTALS,
    COLLECT_HISTORY,  // with the snapshots
    COLLECT_FOR_PUSH, // with the sessions that have ended since the last of this kind
};

struct copy {
    struct session_id session_id;
    int fd;            // -1 for a late session with no earlier copy
    uint64_t stale_id; // 0 unless the session is late; it differs for each copy
};

typedef ARRAY(struct copy) copy_list;

// One round of asking the sessions.
struct collection {
    enum collect_kind kind;
    uint64_t time; // on the monotonic clock; sessions that are not late are complete up to it
    copy_list copies;
    uint64_t stale_id; // equal for two rounds if late sessions gave both the same stale copies
    int status;        // 0, or a negative errno with `error`
    struct error error;
};

void copies_close(copy_list *copies);

struct collector;

struct collector *collector_create(struct server *server, void (*on_ready)(void *context),
                                   void *context);
void collector_destroy(struct collector *collector);

// Fills in `round`, and then calls on_ready(), perhaps before this returns. The caller closes the
// copies, after a failure too.
void collector_begin(struct collector *collector, enum collect_kind kind, struct collection *round);

// Records that the round's copies have been pushed.
void collector_mark_pushed(struct collector *collector);

// Call it for every session that ends. Returns whether it took `totals` for the next push.
bool collector_note_end(struct collector *collector, struct session *session, int *totals);
