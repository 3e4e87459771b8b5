// Reads folded stacks: lines of "outermost;...;innermost amount". In those that heaptap writes, the
// outermost is the heap.
#pragma once

#include "daemon/profile/foreign/lines.h"
#include "daemon/profile/profile.h"

// The format does not say what its amounts are, so the user does. They are always taken as bytes.
enum folded_meaning { FOLDED_UNSTATED, FOLDED_LIVE, FOLDED_PEAK, FOLDED_ALLOCATED };

// Reads from the current line on, into an empty profile. A failure is in `lines`.
void folded_read(struct lines *lines, enum folded_meaning meaning, struct profile *profile);
