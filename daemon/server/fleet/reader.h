// Gets one profile of all the running sessions, and has work done on it away from the event loop.
//
// There is one copy at a time, which bounds the memory that this takes. All the readings of one
// kind that are waiting when a copy is begun share it.
#pragma once

#include "daemon/server/server.h"

enum reading_kind {
    READING_TOTALS,
    READING_HISTORY, // with the snapshots
    // With the sessions given to reader_keep(). Its work may change the profile, so only one may
    // be under way. It fails with -EAGAIN while a session is ending, and so in neither group.
    READING_ACCOUNTS,
};

struct reading {
    enum reading_kind kind;
    void (*work)(void *context,
                 struct profile *profile); // on the reader's thread, unless it failed
    void (*done)(void *context);           // then on the loop
    void *context;

    // Set before either is called.
    uint64_t time; // on the monotonic clock; the profile has all that had been reported by then
    int status;    // 0, or a negative errno with `error`
    struct error error;
};

struct reader;

int reader_create(struct reader **created, struct server *server, struct error *error);

// The reading stays the caller's, and must last until it is done.
void reader_submit(struct reader *reader, struct reading *reading);

// Holds the recording of a session that has ended for the next READING_ACCOUNTS. False if it
// cannot.
bool reader_keep(struct reader *reader, const struct session *session);

// Completes every reading. For when the loop has stopped, and no session is running.
void reader_drain(struct reader *reader);

// It must have been drained.
void reader_destroy(struct reader *reader);
