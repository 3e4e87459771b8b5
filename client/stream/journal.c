#include "client/stream/journal.h"

#include "client/base/pages.h"

enum { CHUNK_SIZE = 65536, INDEX_PAGE = 8192 };

// A header of size 0 follows the last record of a full chunk.
struct journal_chunk {
    struct journal_chunk *next;
    char records[CHUNK_SIZE - sizeof(struct journal_chunk *)];
};

_Atomic uint64_t journal_size;
_Atomic uint32_t journal_counts[JOURNAL_LISTS];

static const uint32_t LIMITS[JOURNAL_LISTS] = {MAX_MODULES, MAX_FRAMES, MAX_TAGS};
static const void **indexes[JOURNAL_LISTS][MAX_FRAMES / INDEX_PAGE];

static struct journal_chunk *first;
static struct journal_chunk *last;
static size_t last_used;

static uint32_t next_number(enum journal_list list)
{
    return atomic_load_explicit(&journal_counts[list], memory_order_relaxed) + 1;
}

void *journal_reserve(enum journal_list list, size_t size)
{
    uint32_t number = next_number(list);

    if (number == LIMITS[list])
        return NULL;
    const void ***page = &indexes[list][number / INDEX_PAGE];
    if (!*page && !(*page = pages_map(INDEX_PAGE * sizeof **page)))
        return NULL;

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

uint32_t journal_commit(enum journal_list list, const struct record_header *record)
{
    uint32_t number = next_number(list);

    last_used += record->size;
    indexes[list][number / INDEX_PAGE][number % INDEX_PAGE] = record;
    atomic_fetch_add_explicit(&journal_size, record->size, memory_order_release);
    atomic_store_explicit(&journal_counts[list], number, memory_order_release);
    return number;
}

const void *journal_find(enum journal_list list, uint32_t number)
{
    return journal_has(list, number) ? indexes[list][number / INDEX_PAGE][number % INDEX_PAGE]
                                     : NULL;
}

static bool send_rest(struct journal_cursor *cursor, struct channel *channel)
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

// A record that was sent twice would shift every later number.
bool journal_send_rest(struct journal_cursor *cursor, struct channel *channel)
{
    struct blocked_signals signals = system_block_signals();
    bool is_sent = send_rest(cursor, channel);

    system_unblock_signals(signals);
    return is_sent;
}
