// Turns a profile's locations into the frames that reports show: one for each inlined call, and
// `module+0xoffset` where there is no name. Equal frames and equal names share an index.
#pragma once

#include "daemon/analysis/select/query.h"
#include "daemon/profile/profile.h"

struct function {
    char *name;
    char *short_name; // see function_name_shorten()
    bool is_wrapper;  // the query names it
    bool is_allocator, is_allocator_known;
};

enum frame_kind {
    FRAME_NATIVE,
    FRAME_NAMED,   // given by name, as Python's are
    FRAME_RUNTIME, // in a module that allocates on behalf of such frames, as CPython does
    FRAME_LABEL,   // what a derived profile puts above its stacks
};

struct frame {
    uint32_t function;
    uint32_t module; // the string of its path
    uint32_t file;   // string
    uint32_t line;
    uint16_t is_inlined;
    uint16_t kind;
};

struct frames {
    const struct profile *profile;
    const glob_list *wrappers;
    ARRAY(struct function) functions;
    ARRAY(struct frame) frames;
    struct table function_index, frame_index;
    ARRAY(uint32_t) lists;      // each is a count, and then so many frames
    uint32_t *list_of_location; // 0 until it is needed
    bool *is_runtime;           // of each module
};

// `wrappers` may be NULL.
void frames_init(struct frames *frames, const struct profile *profile, const glob_list *wrappers);
void frames_free(struct frames *frames);

void frames_list_location(struct frames *frames, uint32_t location); // for what follows

// A location's frames, outermost first; there is at least one. The list lasts until the next call.
static inline const uint32_t *frames_of_location(struct frames *frames, uint32_t location,
                                                 uint32_t *count)
{
    if (frames->list_of_location[location] == 0)
        frames_list_location(frames, location);

    const uint32_t *list = &frames->lists.items[frames->list_of_location[location]];
    *count = list[0];
    return list + 1;
}

// A frame that stands for something other than code.
uint32_t frames_label(struct frames *frames, const char *text);

// A label as it is shown where room is short: of a path, only its file's name.
const char *display_label(const char *text);

// Whether the frame is in one of the well-known allocator wrappers. In a stack that has a named
// frame, so is any frame of the runtime.
bool frames_is_allocator(struct frames *frames, uint32_t frame, bool has_named_frame);

static inline enum frame_kind frames_kind(const struct frames *frames, uint32_t frame)
{
    return frames->frames.items[frame].kind;
}

static inline const struct function *frames_function(const struct frames *frames, uint32_t frame)
{
    return &frames->functions.items[frames->frames.items[frame].function];
}
