// The records that give numbers to modules and frames. What the unwinder has learned outlives a
// session and a fork, so each new session is sent the journal from its start, and then whatever is
// added before the sample that needs it.
//
// It is appended to under the unwinder's lock, and read with no lock.
#pragma once

#include <stdatomic.h>

#include "client/core/channel.h"

// Bytes appended so far. Released after an append, acquired by journal_send().
extern HIDDEN _Atomic uint64_t journal_size;

// A zeroed one is at the start.
struct journal_cursor {
    const struct journal_chunk *chunk;
    uint32_t offset;
    uint64_t sent;
};

// Returns zeroed room for a record of up to `size` bytes, or NULL if there is no memory.
void *journal_reserve(size_t size);
void journal_commit(const struct record_header *record);

bool journal_send_rest(struct journal_cursor *cursor, struct channel *channel);

// Returns false if the channel had no room for all of it.
static inline bool journal_send(struct journal_cursor *cursor, struct channel *channel)
{
    return likely(cursor->sent == atomic_load_explicit(&journal_size, memory_order_acquire)) ||
           journal_send_rest(cursor, channel);
}
