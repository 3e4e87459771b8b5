// For the pytest plugin: what each of the user's lines holds, now and at the peak of their sum.
#pragma once

#include "client/python/interpreter.h"

#include <heaptap/heaptap.h>

// A site's frames: what the user's line called, or else that line; the line; the user's callers.
enum { MOST_SITE_FRAMES = 5 };

// Takes a stack, innermost first, and returns the number of frames in its site. That is 0 for a
// block of the test runner's own.
uint32_t sites_choose(const heaptap_frame *stack, uint32_t depth,
                      heaptap_frame site[MOST_SITE_FRAMES]);

// Forgets all sites. False if there is no memory.
bool sites_reset(void);

// The block is as its exact heap describes it, and its frames are a site's.
void sites_count(const struct heaptap_block *block, bool is_freed);
void sites_note_loss(void);

// A list of (bytes live, bytes at the peak, [(function, file, line), ...]), with names as bytes.
// Raises MemoryError if a block could not be counted.
PyObject *sites_list(void);
