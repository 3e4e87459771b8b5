// The derived profiles that a page carries beside its heaps. Each is a choice of metric there, for
// all processes or for one, at one moment.
#pragma once

#include "daemon/analysis/select/selection.h"
#include "daemon/base/json.h"

struct html_view {
    struct query query;
    struct selection selection;
    uint32_t process; // the one that it was made for, or PROFILE_NONE
    bool is_usual;    // its moment is the one that the page was asked for
};

// Those of one metric and process are together, the usual one first.
typedef ARRAY(struct html_view *) html_views;

// Gives whatever can be derived for the processes, filters and moment of a selection of heaps.
html_views html_views_make(const struct selection *selection);
void html_views_free(html_views *views);

// Adds the view that a query asks for, narrowed to `process` unless that is PROFILE_NONE. Returns
// NULL if the profile has none.
struct html_view *html_views_add(html_views *views, const struct profile *profile,
                                 const struct query *query, uint32_t process);

// The member "derived".
void html_put_views(struct json_writer *json, const html_views *views);
