// Drives symbolizers for test_symbols.py. The arguments are debug folders. Each line of input is
//
//     module BUILD_ID PATH    start afresh with this module; "-" is no build id
//     offer PATH              offer a file for it
//     HEX_ADDRESS             print a line for each frame, then an empty line
//     sync                    print "done" and flush
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "daemon/symbols/symbolizer.h"

struct subject {
    struct symbolizer *symbolizer;
    struct profile *profile;
    uint32_t module;
};

static void end_subject(struct subject *subject)
{
    symbolizer_destroy(subject->symbolizer);
    if (subject->profile)
        profile_destroy(subject->profile);
}

static void start_subject(struct subject *subject, const struct symbolizer_options *options,
                          char *words)
{
    const char *build_id = strsep(&words, " ");

    end_subject(subject);
    subject->symbolizer = symbolizer_create(options);
    subject->profile = profile_create();

    struct profile_module module = {
        .path = profile_string(subject->profile, words),
        .build_id = profile_string(subject->profile, strcmp(build_id, "-") ? build_id : ""),
    };
    subject->module = profile_module(subject->profile, &module);
}

static void print_frames(const struct subject *subject, uint64_t address)
{
    struct profile *profile = subject->profile;
    uint32_t index = profile_location(profile, subject->module, address);
    symbolizer_resolve(subject->symbolizer, profile, index);

    const struct profile_location *location = &profile->locations.items[index];
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        printf("%s\t%s\t%s\t%u\n", profile_text(profile, line->function),
               profile_text(profile, line->system_name), profile_text(profile, line->file),
               line->line);
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct symbolizer_options options = {(const char *const *)argv + 1, (size_t)argc - 1};
    struct subject subject = {0};
    char line[8192];

    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        const char *command = strsep(&rest, " ");

        if (strcmp(command, "module") == 0 && rest) {
            start_subject(&subject, &options, rest);
        } else if (!subject.profile) {
            return 2;
        } else if (strcmp(command, "offer") == 0 && rest) {
            symbolizer_offer_file(subject.symbolizer, subject.profile, subject.module,
                                  open(rest, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        } else if (strcmp(command, "sync") == 0) {
            puts("done");
            fflush(stdout);
        } else {
            print_frames(&subject, strtoull(command, NULL, 16));
        }
    }

    end_subject(&subject);
    return 0;
}
