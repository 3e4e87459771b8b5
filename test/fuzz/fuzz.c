#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/profile/load.h"
#include "daemon/report/formats.h"
#include "daemon/symbols/dumps/dump_naming.h"

void fuzz_fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    abort();
}

// Takes one of `count` alternatives out of `choice`.
static size_t pick(size_t *choice, size_t count)
{
    size_t picked = *choice % count;

    *choice /= count;
    return picked;
}

static void write_report(const struct profile *profile, const struct query *query, size_t format)
{
    struct selection selection = {0};
    struct error error;
    FILE *nowhere = fopen("/dev/null", "we");

    REQUIRE(nowhere);
    if (selection_make(&selection, profile, query, &error) == 0)
        FORMATS[format].write(nowhere, &selection);
    selection_free(&selection);
    fclose(nowhere);
}

void fuzz_report(const struct profile *profile, size_t choice)
{
    struct query query = {.has_metric = true};

    write_report(profile, &(struct query){0}, FORMAT_TEXT);

    size_t format = pick(&choice, FORMAT_COUNT);
    query.metric = (enum metric)pick(&choice, METRIC_COUNT);
    query.in_blocks = pick(&choice, 2);
    if (profile->snapshots.count > 0 && pick(&choice, 2)) {
        query.moment = MOMENT_SNAPSHOT;
        query.snapshot = pick(&choice, profile->snapshots.count);
    }
    write_report(profile, &query, format);

    query.derivation = DERIVED_RESIDENT;
    query.in_blocks = false;
    if (profile->accounts.count > 0 && format != FORMAT_RECORDING)
        write_report(profile, &query, format);
}

// An input must not have us open whatever file it names.
static const char *name_from_self(const void *context, struct profile *profile,
                                  struct code_mapping *mapping)
{
    if (strcmp(profile_text(profile, mapping->path), "/proc/self/exe") != 0)
        return "is not here";
    return dump_naming_run(context, profile, mapping);
}

void fuzz_load(const uint8_t *bytes, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    struct binary_namer namer = {name_from_self, "-"};
    struct load_options options = {&namer, (enum folded_meaning)(size % (FOLDED_ALLOCATED + 1))};
    struct profile *profile;
    struct error error = {""};
    char path[32];

    REQUIRE(write(file, bytes, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (profile_load_with(path, &options, &profile, &error) == 0) {
        fuzz_report(profile, size);
        profile_destroy(profile);
    } else {
        REQUIRE(error.text[0]);
    }
    close(file);
}
