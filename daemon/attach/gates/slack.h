// Finds room in another process without mapping anything: a segment seldom fills its last page.
//
// The last bytes of a page that we have used say how much of it, so that a later attach neither
// overwrites code that a thread may be in, nor needs more room for the same things.
#pragma once

#include "daemon/attach/gates/image.h"

struct slack_page {
    uint64_t start, end; // of the unused part
    int protection;
    uint64_t used_from;  // ours reach from here to the mark at `end`
    uint8_t bytes[4096]; // the page as it will be
    uint64_t written_to; // the end of what is new, or 0
};

typedef ARRAY(struct slack_page) slack_list;

// Lists the slack of the modules that are never unloaded.
void slack_find(const struct image *image, slack_list *slack);

// Writes an item as it must be at `address`. False if it cannot be there.
typedef bool slack_writer(const void *context, uint64_t address, uint8_t *bytes);

// Plans a place for code, which may be one that has this code already. Returns it, or 0.
uint64_t slack_place_code(slack_list *slack, size_t size, slack_writer *write, const void *context);

// The same for data that starts with the eight bytes of `tag`. A new place is zero after the tag.
uint64_t slack_place_data(slack_list *slack, size_t size, uint64_t tag, bool is_writable);

// The place that an earlier attach gave to such data, or 0.
uint64_t slack_find_data(const slack_list *slack, size_t size, uint64_t tag);

// Writes what was planned. Nothing leads there yet, so it may stop at any point.
bool slack_write(const slack_list *slack, int memory);
