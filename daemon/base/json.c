#include "daemon/base/json.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/base/escape.h"

static void begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        fputs_unlocked(key && !json->is_compact ? ", " : ",", json->stream);
    if (key) {
        putc_unlocked('"', json->stream);
        fputs_unlocked(key, json->stream);
        fputs_unlocked(json->is_compact ? "\":" : "\": ", json->stream);
    } else if (json->depth && !json->is_compact) {
        fprintf(json->stream, "\n%*s", json->depth, "");
    }
    json->needs_comma = true;
}

// Pads the number with zeros to at least `width` digits.
static void write_digits(FILE *stream, uint64_t number, int width)
{
    char digits[20];
    int count = 0;

    for (; number || count < width; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count > 0)
        putc_unlocked(digits[--count], stream);
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc_unlocked(bracket, json->stream);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json_writer *json, char bracket)
{
    putc_unlocked(bracket, json->stream);
    json->needs_comma = true;
    if (--json->depth == 0 && !json->is_compact)
        putc_unlocked('\n', json->stream);
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (!text) {
        fputs("null", json->stream);
        return;
    }
    putc_unlocked('"', json->stream);
    escape_write(json->stream, ESCAPE_JSON, text);
    putc_unlocked('"', json->stream);
}

void json_put_and_free(struct json_writer *json, const char *key, char *text)
{
    json_put_text(json, key, text);
    free(text);
}

void json_put_flag(struct json_writer *json, const char *key, bool flag)
{
    begin_value(json, key);
    fputs(flag ? "true" : "false", json->stream);
}

void json_put_whole(struct json_writer *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    write_digits(json->stream, number, 1);
}

void json_put_number(struct json_writer *json, const char *key, double number)
{
    if (!isfinite(number)) {
        json_put_text(json, key, NULL);
    } else if (number >= 0 && number < 0x1p63 && number == rint(number)) {
        json_put_whole(json, key, (uint64_t)number);
    } else {
        begin_value(json, key);
        fprintf(json->stream, "%.15g", number);
    }
}

void json_put_fixed(struct json_writer *json, const char *key, double number, int decimals)
{
    begin_value(json, key);
    fprintf(json->stream, "%.*f", decimals, isfinite(number) ? number : 0);
}

void json_put_rounded(struct json_writer *json, const char *key, double number)
{
    if (!(fabs(number) < 1e14)) {
        json_put_fixed(json, key, number, 0);
        return;
    }

    uint64_t scaled = (uint64_t)llrint(fabs(number) * 10000);
    uint64_t fraction = scaled % 10000;
    int decimals = 4;

    begin_value(json, key);
    if (number < 0)
        putc_unlocked('-', json->stream);
    write_digits(json->stream, scaled / 10000, 1);
    if (fraction == 0)
        return;

    for (; fraction % 10 == 0; fraction /= 10)
        decimals--;
    putc_unlocked('.', json->stream);
    write_digits(json->stream, fraction, decimals);
}
