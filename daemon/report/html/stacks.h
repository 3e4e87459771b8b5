// The stacks, frames, functions and strings that a page uses, each numbered and written once.
#pragma once

#include <stdio.h>

#include "daemon/profile/profile.h"

// Stands for the calls that a page has no room for.
#define HTML_SMALL_CALLS "[small calls]"

struct html_frame {
    const char *name, *short_name;
    const char *role; // see Role in viewer/data.js
    const char *module, *file;
    uint32_t line;
    bool is_inlined;
};

struct html_function {
    const char *short_name, *role;
};

struct html_numbered_frame {
    uint32_t function, module, file, line, is_inlined;
};

struct html_stacks {
    // Profiles number strings and stacks already. A node's location is a frame here.
    struct profile *pool, *function_names;
    ARRAY(struct html_function) functions;
    ARRAY(struct html_numbered_frame) frames;
    ARRAY(uint32_t) frame_of_key; // plus one
};

void html_stacks_init(struct html_stacks *stacks);
void html_stacks_free(struct html_stacks *stacks);

// The stack in which `caller` calls a frame. Stack 0 is empty. The key is a small number that is
// the same for the same frame, and the frame's short name and role must outlive the stacks.
uint32_t html_stacks_call(struct html_stacks *stacks, uint32_t caller, uint32_t key,
                          const struct html_frame *frame);

uint32_t html_stacks_depth(const struct html_stacks *stacks, uint32_t stack);

// The members "stacks", "frames", "functions" and "strings".
void html_stacks_write(const struct html_stacks *stacks, FILE *stream);

// Writes what is to be in the page, or as much as shows that it will not fit: then it returns
// false. Calls that weigh less than `least_weight` are to be summed. The last attempt has an
// infinite weight, and must be whole.
typedef bool html_attempt(FILE *stream, void *context, double least_weight);

// Writes the most detailed attempt that fits. A weight of 1 is the whole of a heap.
int html_write_fitting(FILE *stream, html_attempt *attempt, void *context);

// Whether a page with so many sites, and frames in their stacks, responds at once and is small.
// The stream is the attempt's, or NULL.
bool html_fits(FILE *stream, size_t sites, size_t frames);
