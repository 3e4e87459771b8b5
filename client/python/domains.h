// Catches what extensions report through PyTraceMalloc_Track(), for a heap per domain and for
// traces. The standard tracemalloc still hears of it all.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Call it once. `heap` takes Python's own domain. False if the calls cannot be redirected.
bool domains_redirect(uint32_t heap);

// While they are paused, the calls go straight on.
void domains_pause(bool pauses);
