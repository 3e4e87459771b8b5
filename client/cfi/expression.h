// DWARF's stack machine, as far as unwind data uses it.
#pragma once

#include "client/cfi/cfi.h"
#include "client/cfi/reader.h"

// `first`, unless NULL, is on the stack at the start.
bool cfi_evaluate(struct reader expression, const struct cfi_frame *frame, const uintptr_t *first,
                  uintptr_t *result);
