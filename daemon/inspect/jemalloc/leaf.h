// The leaves of jemalloc's radix tree. A leaf has an entry for each page of a span of addresses.
// Those of an extent's first and last pages, and of all of a slab's, lead to the extent's record.
#pragma once

#include "daemon/inspect/jemalloc/extent.h"

// The build's choices that decide a leaf's form.
struct leaf_shape {
    unsigned page_shift;
    unsigned index_bits;
    unsigned entry_size; // one word for addresses of 48 bits, and two for those of 57
};

struct leaf {
    uint64_t address;
    struct range span;
    struct leaf_shape shape;
    struct build build;
};

typedef ARRAY(struct leaf) leaf_list;

// Those of every jemalloc in the process, in the order of their spans.
void leaves_find(struct reader *reader, const base_list *bases, leaf_list *leaves);

struct leaf_entry {
    uint64_t record; // or 0
    unsigned size_class;
};

struct leaf_reader {
    struct reader *reader;
    const struct leaf *leaf;
    struct window window;
};

// For a page of the span.
struct leaf_entry leaf_entry_of(struct leaf_reader *entries, uint64_t page);

// The first page from `page` on whose entry has a record, or the end of the span.
uint64_t leaf_next_page(struct leaf_reader *entries, uint64_t page);
