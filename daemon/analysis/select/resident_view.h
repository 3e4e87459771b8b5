// The accounts that a query means, as a derived profile whose groups are their parts.
#pragma once

#include "daemon/analysis/select/derived.h"
#include "daemon/base/error.h"

// Fails with -ENODATA if there is no such account.
int resident_view_fill(struct derived *derived, struct error *error);

// "[freed but resident]". The caller frees it.
char *resident_view_label(enum resident_part part);

// Whether the stacks of PART_FREED are only ranked, and not estimates in bytes.
bool resident_view_ranks_pins(const struct derived *derived);
