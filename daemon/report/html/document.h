// What the page of a profile and the page of a diff share: the document around the data, and the
// pieces of its JSON. viewer/data.js describes that JSON.
//
// `before` is JSON that is written first, such as `,"name":`.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/notices.h"

// Between these two goes one JSON object.
void html_begin(FILE *stream, const char *title);
void html_end(FILE *stream);

void html_string(FILE *stream, const char *before, const char *text);
void html_string_and_free(FILE *stream, const char *before, char *text);
void html_amount(FILE *stream, const char *before, double amount);
void html_time(FILE *stream, const char *before, uint64_t nanoseconds);

// Its four numbers, with no brackets.
void html_tally(FILE *stream, const char *before, const struct tally *tally);

// The member "notices". A page that lists findings with their whole stacks wants none here.
void html_notices(FILE *stream, const notice_list *notices, bool with_findings);

// What goes before the item with this index in a list.
static inline const char *html_comma(size_t index)
{
    return index ? "," : "";
}
