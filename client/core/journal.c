#include "client/core/journal.h"

enum { CHUNK_SIZE = 65536 };

// A header of size 0 follows the last record of a full chunk.
struct journal_chunk {
    struct journal_chunk *next;
    char records[CHUNK_SIZE - sizeof(struct journal_chunk *)];
};

_Atomic uint64_t journal_size;

static struct journal_chunk *first;
static struct journal_chunk *last;
static size_t last_used;

void *journal_reserve(size_t size)
{
    if (!last || last_used + size + 2 * (size_t)RECORD_ALIGNMENT > sizeof last->records) {
        struct journal_chunk *added = pages_map(sizeof *added);
        if (!added)
            return NULL;
        *(last ? &last->next : &first) = added;
        last = added;
        last_used = 0;
    }
    return last->records + last_used;
}

void journal_commit(const struct record_header *record)
{
    last_used += record->size;
    atomic_fetch_add_explicit(&journal_size, record->size, memory_order_release);
}

bool journal_send_rest(struct journal_cursor *cursor, struct channel *channel)
{
    uint64_t size = atomic_load_explicit(&journal_size, memory_order_acquire);

    if (!cursor->chunk)
        cursor->chunk = first;
    while (cursor->sent < size) {
        const struct record_header *record = (const void *)&cursor->chunk->records[cursor->offset];
        if (record->size == 0) {
            cursor->chunk = cursor->chunk->next;
            cursor->offset = 0;
        } else if (channel_send(channel, record)) {
            cursor->offset += record->size;
            cursor->sent += record->size;
        } else {
            return false;
        }
    }
    return true;
}
