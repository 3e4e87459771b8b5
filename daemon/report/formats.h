// The formats that a selection or a diff can be written in.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/diff.h"

// These return 0 or a negative errno. The caller must check the stream for errors too.
typedef int format_writer(FILE *stream, const struct selection *selection);
typedef int diff_writer(FILE *stream, const struct diff *diff);

struct format {
    const char *name;
    const char *extension;
    bool is_binary;
    format_writer *write;
    diff_writer *write_diff; // NULL if the format has no diffs
};

enum format_index {
    FORMAT_TEXT,
    FORMAT_HTML,
    FORMAT_SVG,
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_RECORDING,
    FORMAT_JSON,
    FORMAT_PERFETTO,
    FORMAT_COUNT,
};

extern const struct format FORMATS[FORMAT_COUNT];

// These return NULL if there is no such format.
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

// "text, html, ... or heaptap", or the same list of extensions. The caller frees it.
char *formats_list(bool as_extensions);
