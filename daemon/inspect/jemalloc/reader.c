#include "daemon/inspect/jemalloc/reader.h"

#include <string.h>
#include <sys/param.h>

// In steps. The densest heap has a slab on each page, and may need a read for each slab.
enum { READ_COST = 8, BUDGET_OF_A_PAGE = 2 * READ_COST, LEAST_BUDGET = 1 << 19 };

struct reader reader_new(struct space *space)
{
    uint64_t pages = space_resident(space, 0, UINT64_MAX) / WINDOW_SIZE;

    return (struct reader){space, (int64_t)(LEAST_BUDGET + pages * BUDGET_OF_A_PAGE)};
}

bool reader_is_spent(const struct reader *reader)
{
    return reader->budget < 0;
}

bool reader_step(struct reader *reader)
{
    reader->budget--;
    return !reader_is_spent(reader);
}

bool reader_read(struct reader *reader, uint64_t address, void *bytes, size_t size)
{
    reader->budget -= READ_COST * (int64_t)howmany(size, WINDOW_SIZE);
    if (!reader_is_spent(reader))
        return space_read(reader->space, address, bytes, size);
    memset(bytes, 0, size);
    return false;
}

uint64_t window_word(struct window *window, struct reader *reader, uint64_t address)
{
    uint64_t start = address - address % WINDOW_SIZE;

    if (start == 0)
        return 0;
    if (window->start != start)
        reader_read(reader, window->start = start, window->words, WINDOW_SIZE);
    return window->words[(address - start) / WORD];
}

uint64_t window_next(struct window *window, struct reader *reader, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end && !reader_is_spent(reader); at += WORD) {
        if (at % WINDOW_SIZE == 0 && (at = space_next_resident(reader->space, at, end)) == end)
            break;
        if (window_word(window, reader, at))
            return at;
    }
    return end;
}
