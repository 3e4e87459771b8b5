// The records that give numbers to modules, frames and tags. What the unwinder has learned outlives
// a session and a fork, so each new session is sent the journal from its start, and then whatever
// is added before the sample that needs it.
//
// It is appended to under the unwinder's lock, and read with no lock.
#pragma once

#include <stdatomic.h>

#include "client/stream/channel.h"

// Bytes appended so far. Released after an append, acquired by journal_send().
extern HIDDEN _Atomic uint64_t journal_size;

// A zeroed one is at the start.
struct journal_cursor {
    const struct journal_chunk *chunk;
    uint32_t offset;
    uint64_t sent;
};

// Each list is numbered from 1.
enum journal_list { JOURNAL_MODULES, JOURNAL_FRAMES, JOURNAL_TAGS, JOURNAL_LISTS };

// Released after an append, acquired by journal_has().
extern HIDDEN _Atomic uint32_t journal_counts[JOURNAL_LISTS];

// Returns zeroed room for a record of up to `size` bytes. NULL if the list is full, or there is no
// memory.
void *journal_reserve(enum journal_list list, size_t size);

// Returns the record's number.
uint32_t journal_commit(enum journal_list list, const struct record_header *record);

static inline bool journal_has(enum journal_list list, uint32_t number)
{
    return number - 1 < atomic_load_explicit(&journal_counts[list], memory_order_acquire);
}

// The record with this number, which never moves, or NULL.
const void *journal_find(enum journal_list list, uint32_t number);

bool journal_send_rest(struct journal_cursor *cursor, struct channel *channel);

// Returns false if the channel had no room for all of it.
static inline bool journal_send(struct journal_cursor *cursor, struct channel *channel)
{
    return likely(cursor->sent == atomic_load_explicit(&journal_size, memory_order_acquire)) ||
           journal_send_rest(cursor, channel);
}
