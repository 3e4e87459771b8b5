// Reads words of the process within a budget, which bounds the whole walk whatever the bytes say.
#pragma once

#include "daemon/inspect/space.h"

enum { WORD = sizeof(uint64_t), WINDOW_SIZE = 4096 };

// Once the budget is spent, every word reads as zero.
struct reader {
    struct space *space;
    int64_t budget;
};

struct reader reader_new(struct space *space);
bool reader_is_spent(const struct reader *reader);

// Pays for a step that needs no read. Returns false if the budget is spent.
bool reader_step(struct reader *reader);

// Returns whether all of it was resident.
bool reader_read(struct reader *reader, uint64_t address, void *bytes, size_t size);

// A copy of the words around the last one that was asked for. A zeroed one is empty.
struct window {
    uint64_t start; // or 0
    uint64_t words[WINDOW_SIZE / WORD];
};

// Addresses are multiples of WORD.
uint64_t window_word(struct window *window, struct reader *reader, uint64_t address);

// The address of the first word from `start` on that is not zero, or `end`.
uint64_t window_next(struct window *window, struct reader *reader, uint64_t start, uint64_t end);

static inline void window_forget(struct window *window)
{
    window->start = 0;
}
