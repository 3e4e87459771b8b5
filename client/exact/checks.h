// The checks of an exact heap. They run under the store's lock, and only fill in a finding, which
// the caller publishes once it has let go.
#pragma once

#include "client/exact/findings.h"

// `finding` comes with its heap, id, size and stack filled in. Each sets `kind` if all is not well.
void checks_on_add(struct finding *finding);
void checks_on_unknown_free(struct finding *finding);

// Remembers a free, to tell a second one from the free of an id that was never live.
void checks_remember_free(uint32_t heap, uint64_t id, uint32_t stack);

// Call it before the heap is given these checks. False if there is no memory.
bool checks_prepare(uint32_t heap, uint32_t checks);
