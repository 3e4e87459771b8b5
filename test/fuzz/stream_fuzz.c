// An input is what a client sends after its hello. It arrives in pieces, each of which goes through
// the intake and the translator into a recording. Whatever a client sends, that recording must
// open: it holds the other clients' profiles too.
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/archive/translator.h"
#include "daemon/intake/inherit.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording_format.h"
#include "test/fuzz/fuzz.h"

enum { PIECE_SIZE = 512, SNAPSHOT_ABOVE = 1 << 20 };

struct pipeline {
    struct intake *intake;
    struct translator *translator, *parent;
    struct symbolizer *symbolizer;
    struct profile *profile;
    struct recording_writer *writer;
};

static void archive_update(struct pipeline *pipeline)
{
    struct profile *profile = pipeline->profile;
    struct update update;

    intake_take_update(pipeline->intake, &update);
    update.parent = pipeline->parent;
    translator_apply(pipeline->translator, &update, profile, pipeline->symbolizer);
    update_clear(&update);

    history_take(profile, ++profile->duration, 0);
    if (recording_writer_size(pipeline->writer) == 0)
        REQUIRE(recording_write(pipeline->writer, profile, RECORDING_WHOLE) == 0);
    else
        REQUIRE(recording_append(pipeline->writer, profile) == 0);
    history_thin(profile);
}

static void send_stream(struct pipeline *pipeline, const char *bytes, size_t size)
{
    struct error error;
    size_t used;
    int result;

    do {
        result = intake_read(pipeline->intake, bytes, size, PIECE_SIZE, &used, &error);
        REQUIRE(used <= size);
        bytes += used;
        size -= used;
        free(intake_take_snapshot_name(pipeline->intake));
        if (intake_claim(pipeline->intake))
            intake_forgo(pipeline->intake, pipeline->intake);
        archive_update(pipeline);
    } while (result == 0 && used > 0 && size > 0);
}

// A child that was forked halfway through the stream outlives its parent.
static void add_heir(const struct pipeline *parent, size_t size)
{
    struct record_inherit claim = {record_header_for(RECORD_INHERIT, sizeof claim), UINT32_MAX, 1,
                                   size / 2};
    struct pipeline heir = *parent;
    struct error error;
    size_t used;

    heir.intake = intake_create(&(struct intake_options){0});
    heir.translator = translator_create();
    heir.parent = parent->translator;
    REQUIRE(intake_read(heir.intake, (const char *)&claim, sizeof claim, 1, &used, &error) == 0);
    REQUIRE(intake_inherit_from(heir.intake, parent->intake));
    archive_update(&heir);
    intake_leave(parent->intake, true);
    archive_update(&heir);
    translator_destroy(heir.translator);
    intake_destroy(heir.intake);
}

static void read_back(int file, const struct profile *written, size_t choice)
{
    struct profile *profile;
    struct error error;

    lseek(file, 0, SEEK_SET);
    if (recording_read(file, "of the stream", &profile, &error) < 0)
        fuzz_fail("recording_read", error.text);

    REQUIRE(profile->sites.count == written->sites.count);
    for (size_t i = 0; i < profile->sites.count; i++)
        REQUIRE(profile->sites.items[i].totals->allocated.bytes ==
                fmin(written->sites.items[i].totals->allocated.bytes, RECORDING_MOST_AMOUNT));
    fuzz_report(profile, choice);
    profile_destroy(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int file = memfd_create("recording", MFD_CLOEXEC);
    struct pipeline pipeline = {
        .intake = intake_create(&(struct intake_options){.snapshot_above = SNAPSHOT_ABOVE}),
        .translator = translator_create(),
        .symbolizer = symbolizer_create(&(struct symbolizer_options){0}),
        .profile = profile_create(),
        .writer = recording_writer_create(file),
    };
    _Atomic uint32_t forks = 2; // the stream itself may settle one

    intake_watch_forks(pipeline.intake, &forks);
    send_stream(&pipeline, (const char *)bytes, size);
    add_heir(&pipeline, size);
    read_back(file, pipeline.profile, size / RECORD_ALIGNMENT);

    recording_writer_destroy(pipeline.writer);
    symbolizer_destroy(pipeline.symbolizer);
    profile_destroy(pipeline.profile);
    translator_destroy(pipeline.translator);
    intake_destroy(pipeline.intake);
    close(file);
    return 0;
}
