#include "daemon/report/html_json.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/base/units.h"
#include "daemon/report/escape.h"
#include "daemon/report/viewer/files.h"

void html_begin(FILE *stream, const char *title)
{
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
}

void html_end(FILE *stream)
{
    fprintf(stream, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", VIEWER_SCRIPT);
}

void html_string(FILE *stream, const char *before, const char *text)
{
    fprintf(stream, "%s\"", before);
    escape_write(stream, ESCAPE_JSON, text);
    fputc('"', stream);
}

void html_string_and_free(FILE *stream, const char *before, char *text)
{
    html_string(stream, before, text);
    free(text);
}

// JSON has no way to write what a damaged file may hold in place of a number.
static double finite_or_zero(double value)
{
    return isfinite(value) ? value : 0;
}

// The page adds these up, and its totals must round as those of the other formats do.
void html_amount(FILE *stream, const char *before, double amount)
{
    double rounded = finite_or_zero(rint(amount * 1e4) / 1e4);

    if (rounded == rint(rounded) && fabs(rounded) < 1e18)
        fprintf(stream, "%s%" PRId64, before, (int64_t)rounded);
    else
        fprintf(stream, "%s%.15g", before, rounded);
}

void html_time(FILE *stream, const char *before, uint64_t nanoseconds)
{
    fprintf(stream, "%s%.6f", before, (double)nanoseconds / SECOND);
}

void html_tally(FILE *stream, const char *before, const struct tally *tally)
{
    html_amount(stream, before, tally->bytes);
    html_amount(stream, ",", tally->blocks);
    html_amount(stream, ",", rint(sqrt(tally->bytes_variance)));
    html_amount(stream, ",", rint(sqrt(tally->blocks_variance) * 100) / 100);
}

void html_notices(FILE *stream, const notice_list *notices)
{
    fputs(",\"notices\":[", stream);
    array_for_each (notice, notices) {
        html_string(stream, notice == notices->items ? "{\"text\":" : ",{\"text\":", notice->text);
        fprintf(stream, ",\"isLoss\":%s}", notice->is_loss ? "true" : "false");
    }
    fputc(']', stream);
}
