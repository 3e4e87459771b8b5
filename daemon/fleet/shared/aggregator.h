// Gets one profile of all the running sessions, and has work done on it away from the event loop.
//
// There is one copy at a time, which bounds the memory that this takes. All the readings of one
// kind that are waiting when a copy is begun share it.
#pragma once

#include "daemon/fleet/shared/collector.h"

// The work of a READING_ACCOUNTS may change the profile, so only one may be under way.
struct reading {
    enum reading_kind kind;
    void (*work)(void *context,
                 struct profile *profile); // on the reader's thread, unless it failed
    void (*done)(void *context);           // then on the loop
    void *context;

    // Set before either is called.
    uint64_t time; // on the monotonic clock; sessions that are not late are complete up to it
    int status;    // 0, or a negative errno with `error`
    struct error error;
    uint64_t stand_ins; // equal for two readings if the same copies stood in for late sessions
};

struct reader;

int reader_create(struct reader **created, struct server *server, struct error *error);

// The reading stays the caller's, and must last until it is done.
void reader_submit(struct reader *reader, struct reading *reading);

// Its owner must tell it of the sessions that end.
struct copier *reader_copier(const struct reader *reader);

// Completes every reading. For when the loop has stopped, and no session is running.
void reader_drain(struct reader *reader);

// It must have been drained.
void reader_destroy(struct reader *reader);
