// Writes the part of a profile that an HTTP request asks for. It leaves the profile as it is.
#pragma once

#include "daemon/fleet/http/scope.h"
#include "daemon/fleet/shared/deltas.h"

// Whether the scope picks anything, or asks for everything.
bool scrape_has_match(const struct profile *profile, const struct scope *scope);

// Fills the base, for a later scrape_pprof().
void scrape_fill_base(const struct profile *profile, const struct scope *scope,
                      struct delta_base *base);

// With a `duration`, it writes the change since the base was filled, that long ago.
// These return 0 or a negative errno.
int scrape_pprof(FILE *stream, const struct profile *profile, const struct scope *scope,
                 enum pprof_type default_type, struct delta_base *base, uint64_t duration);
int scrape_html(FILE *stream, const struct profile *profile, const struct scope *scope);
