// Writes JSON as it goes, so that the document is never in memory. What it writes is safe inside an
// HTML script element.
//
// `key` is a member's name, which is not escaped, or NULL for an array's element or the document.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Set the first two fields and zero the rest. One thread uses the stream at a time.
struct json_writer {
    FILE *stream;
    bool is_compact; // no white space; otherwise each element of an array gets a line
    int depth;
    bool needs_comma;
};

// `bracket` is one of {} or [].
void json_open(struct json_writer *json, const char *key, char bracket);
void json_close(struct json_writer *json, char bracket);

void json_put_text(struct json_writer *json, const char *key, const char *text); // NULL is null
void json_put_and_free(struct json_writer *json, const char *key, char *text);
void json_put_flag(struct json_writer *json, const char *key, bool flag);
void json_put_whole(struct json_writer *json, const char *key, uint64_t number);

// With 15 significant digits. What is not finite is null.
void json_put_number(struct json_writer *json, const char *key, double number);

// With exactly so many decimals. What is not finite is 0.
void json_put_fixed(struct json_writer *json, const char *key, double number, int decimals);

// With up to four decimals, several times faster than printf(). What is not finite is 0.
void json_put_rounded(struct json_writer *json, const char *key, double number);
