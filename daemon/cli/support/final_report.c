#include "daemon/cli/support/final_report.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/phrase.h"
#include "daemon/report/text/text.h"

const char *final_report_live_output(const struct outputs *outputs)
{
    array_for_each (path, &outputs->paths) {
        struct stat status;
        if (outputs_is_recording(outputs, *path) && strcmp(*path, "-") != 0 &&
            (stat(*path, &status) < 0 || S_ISREG(status.st_mode)))
            return *path;
    }
    return NULL;
}

static bool is_readable_by_us(const struct outputs *outputs, const char *path)
{
    return strcmp(path, "-") != 0 &&
           (outputs_is_recording(outputs, path) || strstr(path, ".pb.gz"));
}

int final_report_write(const struct outputs *outputs, const char *written,
                       const struct profile *profile)
{
    const char *readable = written;
    struct error names = {""};
    struct error error;
    int first_failure = 0;

    if (written)
        error_set(&names, 0, ", %s", written);
    summary_write(stderr, profile,
                  &(struct query){.keeps_all_frames = outputs->query.keeps_all_frames,
                                  .wrappers = outputs->query.wrappers,
                                  .with_totals = true,
                                  .file = written},
                  outputs->query.derivation == DERIVED_RESIDENT);

    array_for_each (path, &outputs->paths) {
        if (*path == written)
            continue;
        int result = outputs_write_one(outputs, *path, profile, &error);
        if (result < 0) {
            error_print("%s", error.text);
            first_failure = first_failure ? first_failure : result;
        } else if (strcmp(*path, "-") != 0) {
            error_set(&names, 0, "%s, %s", names.text, *path);
            readable = !readable && is_readable_by_us(outputs, *path) ? *path : readable;
        }
    }

    if (names.text[0])
        error_print("wrote %s", names.text + 2);
    if (readable && profile->sites.count > 0) {
        char *argument = phrase_quote(readable);
        error_print("see more with: heaptap report %s, or heaptap flamegraph %s", argument,
                    argument);
        free(argument);
    }
    return first_failure;
}
