// Reads a recording's chunks, and applies each update only once all of it has arrived intact.

#include <errno.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"
#include "daemon/profile/recording_format.h"

enum { MOST_HELD = 1 << 30 };

enum outcome { CHUNK_READ, FILE_ENDED, FILE_CUT, FILE_DAMAGED };

struct reader {
    struct input *input;
    struct error *error;
    struct recording_decoder decoder;
    bool has_update;
    ARRAY(uint8_t) held; // chunks as they are in the file, checked but not yet applied
    ARRAY(uint8_t) inflated;
};

bool recording_recognise(const void *start, size_t size)
{
    return size >= strlen(RECORDING_MAGIC) &&
           memcmp(start, RECORDING_MAGIC, strlen(RECORDING_MAGIC)) == 0;
}

static int refuse(struct reader *reader, const char *problem)
{
    return error_set(reader->error, EBADMSG, "cannot read the recording %s: %s; record it again",
                     reader->input->name, problem);
}

static int read_header(struct reader *reader)
{
    struct recording_header header;
    ssize_t size = input_read(reader->input, &header, sizeof header, reader->error);

    if (size < 0)
        return (int)size;
    if (!recording_recognise(&header, (size_t)size))
        return error_set(reader->error, EBADMSG,
                         "%s is not a recording; make one with 'heaptap record'",
                         reader->input->name);
    if (size != sizeof header || header.version == 0)
        return refuse(reader, "its header is cut short or damaged");
    if (le32toh(header.version) > RECORDING_VERSION)
        return error_set(reader->error, ENOTSUP,
                         "cannot read the recording %s: it has format version %u, and this heaptap "
                         "reads up to version %d; upgrade heaptap",
                         reader->input->name, le32toh(header.version), RECORDING_VERSION);
    return 0;
}

// Adds the next chunk to `held`. Returns an outcome or a negative errno.
static int hold_chunk(struct reader *reader, struct chunk_header *header)
{
    ssize_t taken = input_read(reader->input, header, sizeof *header, reader->error);
    if (taken < 0)
        return (int)taken;
    if (taken != sizeof *header)
        return taken || reader->held.count || reader->input->is_damaged ? FILE_CUT : FILE_ENDED;

    size_t size = le32toh(header->size);
    if (size > INPUT_MOST_MESSAGE)
        return FILE_DAMAGED;
    if (reader->held.count + size > MOST_HELD)
        return refuse(reader, "an update is larger than the format's limit");

    uint8_t *place = array_extend(&reader->held, sizeof *header + size);
    uint8_t *body = mempcpy(place, header, sizeof *header);
    taken = input_read(reader->input, body, size, reader->error);
    if (taken < 0)
        return (int)taken;
    if ((size_t)taken != size)
        return FILE_CUT;
    return chunk_checksum(header, body) == le32toh(header->checksum) ? CHUNK_READ : FILE_DAMAGED;
}

static const char *apply_chunk(struct reader *reader, const struct chunk_header *header,
                               const uint8_t *body)
{
    uLongf size = le32toh(header->size);

    if (header->inflated_size) {
        size = le32toh(header->inflated_size);
        if (size > INPUT_MOST_MESSAGE)
            return "a chunk is larger than the format's limit";

        reader->inflated.count = 0;
        uint8_t *inflated = array_extend(&reader->inflated, size);
        if (uncompress(inflated, &size, body, le32toh(header->size)) != Z_OK ||
            size != reader->inflated.count)
            return "a chunk does not decompress";
        body = inflated;
    }

    Recording__Chunk *chunk = input_decode(&recording__chunk__descriptor, body, size);
    if (!chunk)
        return "a chunk is malformed";
    const char *problem = recording_decode(&reader->decoder, chunk);
    input_free_decoded(chunk);
    return problem;
}

// A chunk with a good checksum and bad content is no accident of storage, so nothing in its file
// is to be believed.
static int apply_held(struct reader *reader)
{
    for (size_t done = 0; done < reader->held.count;) {
        struct chunk_header header;
        memcpy(&header, reader->held.items + done, sizeof header);
        done += sizeof header;

        const char *problem = apply_chunk(reader, &header, reader->held.items + done);
        if (problem)
            return refuse(reader, problem);
        done += le32toh(header.size);
    }
    reader->held.count = 0;
    return 0;
}

// Returns how the file ended, or a negative errno.
static int read_chunks(struct reader *reader)
{
    for (;;) {
        struct chunk_header header;
        int outcome = hold_chunk(reader, &header);
        if (outcome != CHUNK_READ)
            return outcome;

        // The first update has no earlier moment to fall back on, so part of it is the best there
        // is.
        reader->has_update |= le32toh(header.flags) & RECORDING_ENDS_UPDATE;
        if (!reader->has_update || le32toh(header.flags) & RECORDING_ENDS_UPDATE) {
            int status = apply_held(reader);
            if (status < 0)
                return status;
        }
    }
}

// The first release marked no file as open, but the session of a command has no dumps.
static bool is_abandoned(const struct reader *reader)
{
    const struct profile *profile = reader->decoder.profile;

    return !profile->is_finished && (reader->decoder.is_open || profile->is_launch) &&
           !reader->input->is_in_use;
}

static void note_abandoned(struct profile *profile)
{
    char *text = memory_format("the recording stops at %s", units_time(profile->duration).text);
    size_t running = 0;

    array_for_each (process, &profile->processes)
        if (process->ending == PROCESS_RUNNING && running++ == 0)
            phrase_add(&text, ", ", "while %s (pid %u)", profile_text(profile, process->name),
                       process->pid);
    if (running > 1)
        phrase_add(&text, " ", "and %zu more", running - 1);
    phrase_add(
        &text, running ? " " : ", ",
        "%s: its recorder was killed or ran out of memory or disk space, or the file was cut",
        running ? "still ran" : "before its session ended");
    profile_note(profile, PROFILE_NONE, true, text);
    free(text);
}

static int account_for_ending(struct reader *reader, enum outcome outcome)
{
    struct profile *profile = reader->decoder.profile;
    bool is_damaged = outcome == FILE_DAMAGED;

    if (!reader->decoder.has_session)
        return refuse(reader, is_damaged ? "it is damaged before its first figures"
                                         : "it is cut short before its first figures");
    if (outcome == FILE_ENDED && reader->has_update && !reader->decoder.is_interim) {
        if (is_abandoned(reader))
            note_abandoned(profile);
        return 0;
    }

    const char *state = is_damaged ? "damaged" : "cut short";
    char *text = reader->has_update
                     ? memory_format("the recording is %s, so it shows nothing after %s", state,
                                     units_time(profile->duration).text)
                     : memory_format("the recording is %s, so call stacks are missing", state);
    profile_note(profile, PROFILE_NONE, true, text);
    profile->is_read_in_part = true;
    free(text);
    return 0;
}

int recording_read_input(struct input *input, struct profile **profile, struct error *error)
{
    struct reader reader = {.input = input, .error = error, .decoder.profile = profile_create()};

    int status = read_header(&reader);
    if (status == 0)
        status = read_chunks(&reader);
    if (status > 0)
        status = account_for_ending(&reader, (enum outcome)status);

    if (status == 0)
        *profile = reader.decoder.profile;
    else
        profile_destroy(reader.decoder.profile);
    recording_decoder_free(&reader.decoder);
    array_free(&reader.held);
    array_free(&reader.inflated);
    return status;
}

int recording_read(int fd, const char *name, struct profile **profile, struct error *error)
{
    struct input input;
    int status = input_open(&input, fd, name, error);
    if (status < 0)
        return status;

    status = recording_read_input(&input, profile, error);
    input_close(&input);
    return status;
}
