// Writes the part of a profile that an HTTP request asks for. It leaves the profile as it is.
#pragma once

#include "daemon/fleet/http/scope.h"
#include "daemon/fleet/shared/deltas.h"

// Whether the scope picks anything, or asks for everything.
bool scrape_finds(const struct profile *profile, const struct scope *scope);

// Fills the ledger, for a later scrape_pprof().
void scrape_remember(const struct profile *profile, const struct scope *scope,
                     struct ledger *ledger);

// With a `duration`, it writes the change since the ledger was filled, that long ago.
// These return 0 or a negative errno.
int scrape_pprof(FILE *stream, const struct profile *profile, const struct scope *scope,
                 enum pprof_type default_type, struct ledger *ledger, uint64_t duration);
int scrape_html(FILE *stream, const struct profile *profile, const struct scope *scope);
