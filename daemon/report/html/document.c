#include "daemon/report/html/document.h"

#include <math.h>

#include "daemon/base/escape.h"
#include "daemon/base/units.h"
#include "daemon/report/html/viewer/files.h"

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

// The page adds these up, and needs four decimals for its totals to round as other formats' do.
// Printing them as integers is several times faster than %f.
void html_amount(FILE *stream, const char *before, double amount)
{
    if (!(fabs(amount) < 1e14)) {
        // JSON has no way to write what a damaged file may hold in place of a number.
        fprintf(stream, "%s%.0f", before, isfinite(amount) ? amount : 0);
        return;
    }

    long long scaled = llrint(fabs(amount) * 10000);
    long long fraction = scaled % 10000;
    int digits = 4;

    fprintf(stream, "%s%s%lld", before, amount < 0 ? "-" : "", scaled / 10000);
    for (; fraction && fraction % 10 == 0; fraction /= 10)
        digits--;
    if (fraction)
        fprintf(stream, ".%0*lld", digits, fraction);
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

void html_notices(FILE *stream, const notice_list *notices, bool with_findings)
{
    size_t written = 0;

    fputs(",\"notices\":[", stream);
    array_for_each (notice, notices) {
        if (notice->is_finding && !with_findings)
            continue;
        html_string(stream, written++ ? ",{\"text\":" : "{\"text\":", notice->text);
        fprintf(stream, ",\"isWarning\":%s}",
                notice->is_loss || notice->is_finding ? "true" : "false");
    }
    fputc(']', stream);
}
