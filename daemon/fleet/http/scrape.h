// Writes the part of a profile that an HTTP request asks for.
#pragma once

#include "daemon/fleet/http/scope.h"
#include "daemon/fleet/shared/fold.h"

struct scrape_form {
    enum pprof_type default_type;
    uint64_t time;   // that the figures describe, on the monotonic clock
    tag_quota *tags; // with a quota, the profile is folded

    // With a base, it holds the change since the base was last advanced, `duration` ago.
    struct delta_base *base;
    uint64_t duration;
    bool subtracts_inuse;
};

// Fills the base, for a later scrape_pprof().
void scrape_fill_base(const struct profile *profile, const struct scope *scope,
                      struct delta_base *base);

// These fill `body`, whose bytes the caller frees, and return 0 or a negative errno.
int scrape_pprof(struct memory_stream *body, struct profile *profile, const struct scope *scope,
                 struct scrape_form form);
int scrape_html(struct memory_stream *body, const struct profile *profile,
                const struct scope *scope);
