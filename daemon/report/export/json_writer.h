// Writes JSON as it goes, so that the document is never in memory. Each element of an array gets a
// line. `key` is the member's name, or NULL for an element of an array and for the document.
#pragma once

#include <stdio.h>

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/notices.h"

// Set the stream and zero the rest.
struct json_writer {
    FILE *stream;
    int depth;
    bool needs_comma;
};

// `bracket` is one of {} or [].
void json_open(struct json_writer *json, const char *key, char bracket);
void json_close(struct json_writer *json, char bracket);

void json_put_text(struct json_writer *json, const char *key, const char *text); // NULL is null
void json_put_number(struct json_writer *json, const char *key, double number);
void json_put_whole(struct json_writer *json, const char *key, uint64_t number);
void json_put_flag(struct json_writer *json, const char *key, bool flag);

// Writes the member "notices", and frees them.
void json_put_notices(struct json_writer *json, notice_list *notices);

// Writes the members that describe a frame, leaving out what is unknown.
void json_put_frame(struct json_writer *json, const struct frames *frames, uint32_t frame);
