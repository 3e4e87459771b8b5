#include "daemon/report/export/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/base/escape.h"

static void begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        fputs(key ? ", " : ",", json->stream);
    if (key)
        fprintf(json->stream, "\"%s\": ", key);
    else if (json->depth)
        fprintf(json->stream, "\n%*s", json->depth, "");
    json->needs_comma = true;
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->stream);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json_writer *json, char bracket)
{
    fputc(bracket, json->stream);
    json->needs_comma = true;
    if (--json->depth == 0)
        fputc('\n', json->stream);
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (!text) {
        fputs("null", json->stream);
        return;
    }
    fputc('"', json->stream);
    escape_write(json->stream, ESCAPE_JSON, text);
    fputc('"', json->stream);
}

void json_put_whole(struct json_writer *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    fprintf(json->stream, "%" PRIu64, number);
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

void json_put_flag(struct json_writer *json, const char *key, bool flag)
{
    begin_value(json, key);
    fputs(flag ? "true" : "false", json->stream);
}

void json_put_notices(struct json_writer *json, notice_list *notices)
{
    json_open(json, "notices", '[');
    array_for_each (notice, notices) {
        json_open(json, NULL, '{');
        json_put_text(json, "kind", notice_kind(notice));
        json_put_text(json, "text", notice->text);
        json_close(json, '}');
    }
    json_close(json, ']');
    notices_free(notices);
}

void json_put_frame(struct json_writer *json, const struct frames *frames, uint32_t frame)
{
    const struct frame *place = &frames->frames.items[frame];

    json_put_text(json, "function", frames_function(frames, frame)->name);
    if (place->module)
        json_put_text(json, "module", profile_text(frames->profile, place->module));
    if (place->file)
        json_put_text(json, "file", profile_text(frames->profile, place->file));
    if (place->line)
        json_put_whole(json, "line", place->line);
    if (place->is_inlined)
        json_put_flag(json, "inlined", true);
}
