// The part of a page that grows with the profile: its sites, and the stacks, frames, functions and
// strings that they use, each numbered and written once. It is drafted in memory with less and less
// detail, until the page is small and responds at once.
#pragma once

#include "daemon/analysis/select/numbering.h"
#include "daemon/base/json.h"
#include "daemon/profile/profile.h"

// Stands for the calls that a page has no room for.
#define HTML_SMALL_CALLS "[small calls]"

struct html_frame {
    const char *name, *short_name;
    const char *role; // see Role in viewer/data.js
    const char *module, *file;
    uint32_t line;
    bool is_inlined, is_library;
};

struct html_function {
    uint32_t name; // in `function_names`
    const char *short_name, *role;
    bool is_library;
};

struct html_site_key {
    uint32_t heap; // of the selection
    uint32_t process;
    uint32_t stack, origin, thread, tag; // of the page
    bool is_apart, is_shared;            // as in viewer/data.js
};

struct html_draft {
    struct json_writer json;
    double least_weight; // lighter calls are to be summed; 1 is the whole of a heap
    size_t site_count, frame_count;

    // Profiles number strings and stacks already. A node's location is a frame here.
    struct profile *pool, *function_names;
    ARRAY(struct html_function) functions;
    ARRAY(uint32_t) frames;       // five numbers each; see viewer/data.js
    ARRAY(uint32_t) frame_of_key; // plus one
    struct numbering function_parts, function_numbers, frame_parts, frame_numbers;
};

// Writes members to the draft. It may give up once html_draft_fits() is false.
typedef void html_drafter(struct html_draft *draft, void *context);

// Writes the most detailed draft that fits, then its "stacks", "frames", "functions" and "strings".
void html_write_fitting(struct json_writer *json, html_drafter *drafter, void *context);

// The stack in which `caller` calls a frame. Stack 0 is empty. The key is a small number that is
// the same for the same frame, and the frame's short name and role must outlive the draft.
uint32_t html_draft_call(struct html_draft *draft, uint32_t caller, uint32_t key,
                         const struct html_frame *frame);

// Whether the key has been used, so that html_draft_call() needs no frame for it.
bool html_draft_knows(const struct html_draft *draft, uint32_t key);

// Lets the keys stand for other frames from now on. Equal frames and stacks are still written once.
void html_draft_forget_keys(struct html_draft *draft);

// Counts a site against the page's limits.
void html_draft_count_site(struct html_draft *draft, uint32_t stack);

// Opens a site's object, and writes its key.
void html_draft_open_site(struct html_draft *draft, const struct html_site_key *key);

// The last draft, whose least weight is infinite, always fits.
bool html_draft_fits(const struct html_draft *draft);
