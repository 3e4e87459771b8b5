#include "daemon/report/html/document.h"

#include <math.h>

#include "daemon/base/escape.h"
#include "daemon/base/units.h"
#include "daemon/report/html/viewer/files.h"
#include "daemon/report/shared/wording.h"

struct json_writer html_begin(FILE *stream, const char *title)
{
    struct json_writer json = {stream, .is_compact = true};

    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>",
          stream);
    escape_write(stream, ESCAPE_MARKUP, title);
    fprintf(stream, " – heaptap</title>\n<style>\n%s</style>\n</head>\n<body>\n%s", VIEWER_STYLE,
            VIEWER_BODY);
    fputs("<script id=\"data\" type=\"application/json\">", stream);
    json_open(&json, NULL, '{');
    return json;
}

void html_end(struct json_writer *json)
{
    json_close(json, '}');
    fprintf(json->stream, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", VIEWER_SCRIPT);
}

void html_put_time(struct json_writer *json, const char *key, uint64_t nanoseconds)
{
    json_put_fixed(json, key, (double)nanoseconds / SECOND, 6);
}

void html_put_tally(struct json_writer *json, const struct tally *tally)
{
    json_put_rounded(json, NULL, tally->bytes);
    json_put_rounded(json, NULL, tally->blocks);
    json_put_rounded(json, NULL, rint(sqrt(tally->bytes_variance)));
    json_put_rounded(json, NULL, rint(sqrt(tally->blocks_variance) * 100) / 100);
}

void html_put_notices(struct json_writer *json, notice_list notices, bool with_findings)
{
    json_open(json, "notices", '[');
    array_for_each (notice, &notices) {
        if (notice->is_finding && !with_findings)
            continue;
        json_open(json, NULL, '{');
        json_put_text(json, "text", notice->text);
        json_put_flag(json, "isWarning", notice_is_grave(notice));
        json_close(json, '}');
    }
    json_close(json, ']');
    notices_free(&notices);
}

void html_open_pick(struct json_writer *json, const struct shown_site *site, size_t callers)
{
    json_open(json, "pick", '{');
    json_open(json, "calls", '[');
    for (size_t i = 0; i < site->count; i++) {
        json_open(json, NULL, '{');
        json_put_text(json, "name", site->frames[i].name);
        json_put_text(json, "shortName", site->frames[i].short_name);
        json_put_text(json, "file", site->frames[i].file);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_put_text(json, "module", site->frames[0].module);
    json_put_whole(json, "line", site->frames[0].line);
    json_put_whole(json, "depth", callers);
    json_put_and_free(json, "place", wording_shown_place(&site->frames[0]));
    json_put_text(json, "via", site->via);
}

void html_put_known(struct json_writer *json, const char *label, double variance)
{
    json_open(json, NULL, '{');
    json_put_text(json, "label", label);
    json_put_number(json, "variance", variance);
    json_close(json, '}');
}

void html_put_empty(struct json_writer *json, const char *const *keys)
{
    for (; *keys; keys++) {
        json_open(json, *keys, '[');
        json_close(json, ']');
    }
}
