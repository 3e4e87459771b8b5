// What the page of a profile and the page of a diff share: the document around the data, and the
// pieces of its JSON. viewer/data.js describes that JSON.
#pragma once

#include "daemon/analysis/totals/shown_site.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/json.h"

// For each group of a derived profile on the first screen.
enum { HTML_MOST_OWNERS = 3 };

// Between these two go the members of the page's data.
struct json_writer html_begin(FILE *stream, const char *title);
void html_end(struct json_writer *json);

void html_put_time(struct json_writer *json, const char *key, uint64_t nanoseconds);

// Adds its four numbers to the open array. They keep four decimals, which the page needs for its
// sums to round as other formats' do.
void html_put_tally(struct json_writer *json, const struct tally *tally);

// Writes the member "notices", and frees them. A page that lists its findings wants none here.
void html_put_notices(struct json_writer *json, notice_list notices, bool with_findings);

// Opens the member "pick", by which the page names a row's site and finds its stacks. They are
// those that have the same line, and the same names for so many callers.
void html_open_pick(struct json_writer *json, const struct shown_site *site, size_t callers);

// Adds to the open array the variance of a group's total, or with no label of the whole.
void html_put_known(struct json_writer *json, const char *label, double variance);

// Writes an empty array for each key. The list ends with NULL.
void html_put_empty(struct json_writer *json, const char *const *keys);
