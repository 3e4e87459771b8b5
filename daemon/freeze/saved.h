// Saves the memory that a copy lacks, or shares. Errors are clauses, as in freeze.h.
#pragma once

#include "daemon/attach/gates/image.h"
#include "daemon/freeze/freeze.h"
#include "daemon/freeze/smaps.h"

// Takes the memory for it before the stop, since page faults would be most of the pause.
void saved_prepare(struct frozen *frozen, const struct fork_facts *facts);

// Fills in `frozen->saved` while the process is stopped. `frozen->holder` is its copy. Of a shared
// mapping it keeps only the pages that hold an address.
int saved_take(struct frozen *frozen, const struct image *image, const struct fork_facts *facts,
               const range_list *ignored, struct error *error);

// Fails if the facts, which were read before the stop, had missed a mapping that the fork wiped.
int saved_check(const struct frozen *frozen, const struct fork_facts *facts, struct error *error);
