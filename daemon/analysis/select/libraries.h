// Whose code a frame is: the user's own, or that of a library which they only call.
#pragma once

#include "daemon/analysis/select/display_frames.h"

enum code_owner {
    CODE_UNJUDGED, // for callers that keep their answers
    CODE_OWN,
    CODE_PACKAGE,  // installed: by the system, pip, cargo, npm or go
    CODE_STANDARD, // a language's standard library or runtime
    CODE_NONE,     // a label, a cut, or what starts every thread
};

enum { LIBRARY_NAME_SIZE = 47 };

struct code_origin {
    uint8_t owner;
    char library[LIBRARY_NAME_SIZE]; // "libstdc++", "pandas"; it may be empty
};

struct code_origin library_of_frame(const struct frames *frames, uint32_t frame);

static inline bool library_is_passed_over(const struct frames *frames, uint32_t frame)
{
    return library_of_frame(frames, frame).owner != CODE_OWN;
}
