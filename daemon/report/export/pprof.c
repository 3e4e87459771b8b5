// A protobuf message may be written in pieces, since pieces laid end to end merge. So each entry
// goes out as a Profile of its own, and the whole is never in memory.

#include "daemon/report/export/pprof.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"
#include "daemon/profile/foreign/pprof_reader.h"
#include "daemon/profile/nameless.h"
#include "proto/pprof.pb-c.h"

enum { BLOCK_SIZE = 64 << 10, GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };
enum { COLUMNS = 4, FIRST_INUSE_COLUMN = 2 };
enum label { LABEL_HEAP, LABEL_PID, LABEL_THREAD, LABEL_TAG, LABEL_PROCESS, LABELS };

static const char *const TYPES[COLUMNS] = {"alloc_objects", "alloc_space", "inuse_objects",
                                           "inuse_space"};
static const unsigned COLUMN_OF_TYPE[] = {[PPROF_ALLOC_OBJECTS] = 0,
                                          [PPROF_ALLOC_SPACE] = 1,
                                          [PPROF_INUSE_OBJECTS] = 2,
                                          [PPROF_INUSE_SPACE] = 3};
static const char *const LABEL_KEYS[LABELS] = {"heap", "pid", "thread", "tag", "process"};

struct heap_state {
    bool is_used;
    uint32_t pid, process; // strings
    double carry[COLUMNS]; // what rounding has left over so far
};

struct writer {
    const struct profile *profile;
    FILE *stream;
    int status;
    z_stream gzip;
    ARRAY(uint8_t) pending;

    bool holds_peak;
    unsigned first_column, end_column, column_step;
    uint32_t label_keys[LABELS];
    struct heap_state *heaps;

    // The file's number for each of the profile's entries, or 0 until it is needed.
    uint32_t *string_ids, *mapping_ids, *location_ids;
    uint32_t mapping_count, location_count;
    struct profile *texts; // its strings are the file's, and its locations the file's functions
    ARRAY(uint64_t) stack; // scratch
};

#define MESSAGE(type, ...)                                                 \
    {                                                                      \
        PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor), __VA_ARGS__ \
    }
#define PUT(writer, ...) put(writer, &(Pprof__Profile)MESSAGE(profile, __VA_ARGS__))

static void flush(struct writer *writer, int mode)
{
    uint8_t block[BLOCK_SIZE];

    writer->gzip.next_in = writer->pending.items;
    writer->gzip.avail_in = writer->pending.count;
    do {
        writer->gzip.next_out = block;
        writer->gzip.avail_out = sizeof block;
        deflate(&writer->gzip, mode);

        size_t size = sizeof block - writer->gzip.avail_out;
        if (!writer->status && fwrite(block, 1, size, writer->stream) != size)
            writer->status = errno ? -errno : -EIO;
    } while (writer->gzip.avail_out == 0);
    writer->pending.count = 0;
}

static void put(struct writer *writer, const Pprof__Profile *piece)
{
    size_t size = pprof__profile__get_packed_size(piece);

    pprof__profile__pack(piece, array_extend(&writer->pending, size));
    if (writer->pending.count >= BLOCK_SIZE)
        flush(writer, Z_NO_FLUSH);
}

// The format requires UTF-8, and pprof prints names to a terminal as they are.
static uint32_t text_id(struct writer *writer, const char *text)
{
    char *escaped = escape_copy(ESCAPE_TERMINAL, text);
    uint32_t id = profile_string(writer->texts, escaped);
    free(escaped);
    return id;
}

// Frees the text.
static uint32_t taken_text_id(struct writer *writer, char *text)
{
    uint32_t id = text_id(writer, text);
    free(text);
    return id;
}

static uint32_t string_id(struct writer *writer, uint32_t string)
{
    if (string && !writer->string_ids[string])
        writer->string_ids[string] = text_id(writer, profile_text(writer->profile, string));
    return writer->string_ids[string];
}

// The flags tell pprof that there is nothing more to learn from the binary.
static uint32_t put_mapping(struct writer *writer, const struct profile_module *module)
{
    Pprof__Mapping message =
        MESSAGE(mapping, .id = ++writer->mapping_count, .memory_start = module->start,
                .memory_limit = module->end, .filename = string_id(writer, module->path),
                .build_id = string_id(writer, module->build_id), .has_functions = true,
                .has_filenames = true, .has_line_numbers = true, .has_inline_frames = true);

    PUT(writer, .n_mapping = 1, .mapping = (Pprof__Mapping *[]){&message});
    return writer->mapping_count;
}

static uint32_t mapping_id(struct writer *writer, uint32_t module)
{
    if (module && !writer->mapping_ids[module])
        writer->mapping_ids[module] = put_mapping(writer, &writer->profile->modules.items[module]);
    return writer->mapping_ids[module];
}

// The executable that the stacks pass through first, or else any, or 0.
static uint32_t find_executable(const struct profile *profile, const struct pprof_content *content)
{
    for (size_t i = 0; i < content->sample_count; i++) {
        uint32_t node = profile->sites.items[content->samples[i].site].node;
        for (; node; node = profile->nodes.items[node].parent) {
            uint32_t module = profile->locations.items[profile->nodes.items[node].location].module;
            if (profile->modules.items[module].is_executable)
                return module;
        }
    }
    for (uint32_t module = 1; module < profile->modules.count; module++)
        if (profile->modules.items[module].is_executable)
            return module;
    return 0;
}

static void put_executable(struct writer *writer, const struct pprof_content *content)
{
    const struct profile *profile = writer->profile;

    // With no mapping at all, pprof complains that it cannot find the binary.
    if (!mapping_id(writer, find_executable(profile, content)))
        put_mapping(writer, &(struct profile_module){.path = profile->processes.count
                                                                 ? profile->processes.items[0].name
                                                                 : 0});
}

// `key` holds the file's strings, and no line number.
static uint32_t function_id(struct writer *writer, struct profile_line key)
{
    size_t known = writer->texts->locations.count;
    uint32_t id = profile_named_location(writer->texts, &key, 1) + 1;

    if (id <= known)
        return id;

    Pprof__Function message = MESSAGE(function, .id = id, .name = key.function,
                                      .system_name = key.system_name, .filename = key.file);
    PUT(writer, .n_function = 1, .function = (Pprof__Function *[]){&message});
    return id;
}

// Some viewers drop a frame that has no name.
static char *name_by_address(const struct profile *profile, const struct profile_location *location)
{
    const char *path = profile_text(profile, profile->modules.items[location->module].path);
    return memory_format("%s%s0x%" PRIx64, basename(path), *path ? "+" : "",
                         nameless_address(location));
}

static Pprof__Line line_of(struct writer *writer, const struct profile_location *location,
                           const struct profile_line *line)
{
    struct profile_line key = {.function = string_id(writer, line->function)};

    key.system_name = string_id(writer, line->system_name);
    key.file = string_id(writer, line->file);
    if (!key.function)
        key.function = taken_text_id(writer, name_by_address(writer->profile, location));
    return (Pprof__Line)MESSAGE(line, .function_id = function_id(writer, key), .line = line->line);
}

static uint64_t hash_text(const struct profile *profile, uint64_t hash, uint32_t string)
{
    const char *text = profile_text(profile, string);
    return hash_pair(hash, hash_bytes(text, strlen(text)));
}

// Grafana Alloy knows a frame by its address alone, from one scrape to the next. So a named frame
// gets one that depends only on its names.
static uint64_t address_of(const struct profile *profile, const struct profile_location *location)
{
    uint64_t hash = 0;

    if (location->module || location->address || !location->line_count)
        return profile->modules.items[location->module].bias + location->address;

    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        hash = hash_text(profile, hash, line->function);
        hash = hash_text(profile, hash, line->system_name);
        hash = hash_pair(hash_text(profile, hash, line->file), line->line);
    }
    return PPROF_NAMED_FRAME | (hash & ~PPROF_NAMED_FRAME_MASK);
}

static uint32_t put_location(struct writer *writer, const struct profile_location *location)
{
    const struct profile *profile = writer->profile;
    size_t count = location->line_count ? location->line_count : 1;
    Pprof__Line *lines = memory_zeroed(count, sizeof *lines);
    Pprof__Line **list = memory_zeroed(count, sizeof *list);

    for (size_t i = 0; i < count; i++) {
        lines[i] = line_of(writer, location,
                           location->line_count ? &profile->lines.items[location->first_line + i]
                                                : &(struct profile_line){0});
        list[i] = &lines[i];
    }

    Pprof__Location message =
        MESSAGE(location, .id = ++writer->location_count,
                .mapping_id = mapping_id(writer, location->module),
                .address = address_of(profile, location), .n_line = count, .line = list);
    PUT(writer, .n_location = 1, .location = (Pprof__Location *[]){&message});
    free(list);
    free(lines);
    return writer->location_count;
}

static void collect_stack(struct writer *writer, uint32_t node)
{
    const struct profile *profile = writer->profile;

    writer->stack.count = 0;
    for (; node; node = profile->nodes.items[node].parent) {
        uint32_t location = profile->nodes.items[node].location;
        if (!writer->location_ids[location])
            writer->location_ids[location] =
                put_location(writer, &profile->locations.items[location]);
        *array_push(&writer->stack) = writer->location_ids[location];
    }
}

// What rounding takes from one fraction goes to the next, so a column's sum is off by at most 0.5.
static int64_t round_carrying(double value, double *carry)
{
    if (isnan(value))
        return 0;
    if (fabs(value) >= 0x1p63)
        return value < 0 ? -INT64_MAX : INT64_MAX;
    if (value == rint(value))
        return (int64_t)value;

    double whole = rint(value + *carry);
    *carry += value - whole;
    return (int64_t)whole;
}

static void put_sample(struct writer *writer, const struct pprof_sample *sample)
{
    const struct profile *profile = writer->profile;
    const struct profile_site *site = &profile->sites.items[sample->site];
    const struct profile_heap *heap = &profile->heaps.items[site->heap];
    struct heap_state *state = &writer->heaps[site->heap];

    double amounts[COLUMNS] = {sample->allocated_blocks, sample->allocated_bytes,
                               sample->inuse_blocks, sample->inuse_bytes};
    int64_t values[COLUMNS];
    bool is_empty = true;
    size_t value_count = 0;
    for (unsigned i = writer->first_column; i < writer->end_column && i < COLUMNS;
         i += writer->column_step) {
        values[value_count] = round_carrying(amounts[i], &state->carry[i]);
        is_empty &= values[value_count++] == 0;
    }
    if (is_empty)
        return;

    uint32_t pid = profile->processes.items[heap->process].pid;
    if (!state->is_used && pid)
        state->pid = taken_text_id(writer, memory_format("%" PRIu32, pid));
    // Two processes can have one pid, after exec or a merge, and their peaks must not be added.
    if (!state->is_used && writer->holds_peak && profile->processes.count > 1)
        state->process = taken_text_id(writer, memory_format("%" PRIu32, heap->process + 1));
    state->is_used = true;

    uint32_t texts[LABELS] = {
        [LABEL_HEAP] = string_id(writer, heap->name), [LABEL_PID] = state->pid};
    texts[LABEL_PROCESS] = state->process;
    texts[LABEL_THREAD] = string_id(writer, site->thread);
    texts[LABEL_TAG] = string_id(writer, site->tag);

    Pprof__Label labels[LABELS];
    Pprof__Label *list[LABELS];
    size_t count = 0;
    for (unsigned i = 0; i < LABELS; i++) {
        labels[i] = (Pprof__Label)MESSAGE(label, .key = writer->label_keys[i], .str = texts[i]);
        if (texts[i])
            list[count++] = &labels[i];
    }

    collect_stack(writer, site->node);
    Pprof__Sample message =
        MESSAGE(sample, .n_location_id = writer->stack.count, .location_id = writer->stack.items,
                .n_value = value_count, .value = values, .n_label = count, .label = list);
    PUT(writer, .n_sample = 1, .sample = (Pprof__Sample *[]){&message});
}

// A figure that the profile lacks is left out, where zeros would pass for a measurement.
static void put_sample_types(struct writer *writer, const struct pprof_content *content)
{
    bool has_allocated = !(writer->profile->lacks & LACKS_ALLOCATED);
    bool has_inuse = !content->lacks_inuse &&
                     !(writer->profile->lacks & (content->inuse_is_peak ? LACKS_PEAK : LACKS_LIVE));

    writer->first_column = has_allocated ? 0 : FIRST_INUSE_COLUMN;
    writer->end_column = has_inuse || !has_allocated ? COLUMNS : FIRST_INUSE_COLUMN;
    if (content->only_type)
        writer->end_column = (writer->first_column = COLUMN_OF_TYPE[content->default_type]) + 1;

    // The odd columns have the bytes.
    writer->column_step = writer->profile->lacks & LACKS_BLOCKS ? 2 : 1;
    writer->first_column |= writer->column_step - 1;
    for (unsigned i = writer->first_column; i < writer->end_column && i < COLUMNS;
         i += writer->column_step) {
        const char *type = content->only_type ? content->only_type : TYPES[i];
        Pprof__ValueType message = MESSAGE(value_type, .type = text_id(writer, type));
        message.unit = text_id(writer, i % 2 ? "bytes" : "count");
        PUT(writer, .n_sample_type = 1, .sample_type = (Pprof__ValueType *[]){&message});
        if (i == COLUMN_OF_TYPE[content->default_type])
            PUT(writer, .default_sample_type = message.type);
    }
}

static void put_comment(struct writer *writer, int64_t text)
{
    PUT(writer, .n_comment = 1, .comment = &text);
}

// The format has one period. Of several, the widest claims the least.
static void put_heaps(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    uint32_t name = PROFILE_NONE;
    bool has_several = false;
    uint64_t period = 0;
    double lost_samples = 0;
    double lost_frees = 0;

    for (size_t i = 0; i < profile->heaps.count; i++) {
        const struct profile_heap *heap = &profile->heaps.items[i];
        lost_samples += (double)heap->lost_samples;
        lost_frees += (double)heap->lost_frees;
        if (writer->heaps[i].is_used) {
            has_several |= name != PROFILE_NONE && name != heap->name;
            name = heap->name;
            period = heap->interval > period ? heap->interval : period;
        }
    }

    Pprof__ValueType type = MESSAGE(value_type, .type = text_id(writer, "space"));
    type.unit = text_id(writer, "bytes");
    PUT(writer, .period_type = &type, .period = (int64_t)period);

    if (has_several)
        put_comment(writer,
                    text_id(writer, "this file holds several heaps, which may overlap, and pprof "
                                    "adds them up; pick one with -tagfocus=heap=NAME"));
    if (lost_samples + lost_frees > 0)
        put_comment(
            writer,
            taken_text_id(writer, memory_format(PPROF_LOSS_PREFIX
                                                "unrecorded samples: %s, unrecorded frees: %s",
                                                units_count(lost_samples).text,
                                                units_count(lost_frees).text)));
}

static void put_notes(struct writer *writer)
{
    const struct profile *profile = writer->profile;

    array_for_each (note, &profile->notes) {
        char *text = memory_copy_text(note->is_loss ? PPROF_LOSS_PREFIX : PPROF_NOTE_PREFIX);
        if (note->process != PROFILE_NONE)
            phrase_add(&text, "", "process %" PRIu32 ": ",
                       profile->processes.items[note->process].pid);
        phrase_add(&text, "", "%s", profile_text(profile, note->text));
        put_comment(writer, taken_text_id(writer, text));
    }
}

static void put_profile(struct writer *writer, const struct pprof_content *content)
{
    uint64_t time = content->time;

    if (!time && writer->profile->start_time)
        time = writer->profile->start_time + writer->profile->duration;
    for (unsigned i = 0; i < LABELS; i++)
        writer->label_keys[i] = text_id(writer, LABEL_KEYS[i]);
    put_sample_types(writer, content);
    PUT(writer, .time_nanos = (int64_t)time, .duration_nanos = (int64_t)content->duration);
    put_executable(writer, content);
    for (size_t i = 0; i < content->sample_count && !writer->status; i++)
        put_sample(writer, &content->samples[i]);

    if (content->inuse_is_peak)
        put_comment(writer, text_id(writer, PPROF_PEAK_COMMENT));
    for (size_t i = 0; i < content->comment_count; i++)
        put_comment(writer, text_id(writer, content->comments[i]));
    put_heaps(writer);
    put_notes(writer);

    array_for_each (text, &writer->texts->strings)
        PUT(writer, .n_string_table = 1,
            .string_table = &(ProtobufCBinaryData){strlen(*text), (uint8_t *)*text});
}

static bool begin_gzip(struct writer *writer)
{
    return deflateInit2(&writer->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                        Z_DEFAULT_STRATEGY) == Z_OK;
}

static void end_gzip(struct writer *writer)
{
    flush(writer, Z_FINISH);
    if (!writer->status && fflush(writer->stream) != 0)
        writer->status = -errno;
    deflateEnd(&writer->gzip);
    array_free(&writer->pending);
}

int pprof_write(FILE *stream, const struct profile *profile, const struct pprof_content *content)
{
    struct writer writer = {.profile = profile, .stream = stream};

    if (!begin_gzip(&writer))
        return -ENOMEM;
    writer.heaps = memory_zeroed(profile->heaps.count + 1, sizeof *writer.heaps);
    writer.string_ids = memory_zeroed(profile->strings.count, sizeof(uint32_t));
    writer.mapping_ids = memory_zeroed(profile->modules.count, sizeof(uint32_t));
    writer.location_ids = memory_zeroed(profile->locations.count + 1, sizeof(uint32_t));
    writer.texts = profile_create();
    writer.holds_peak = content->inuse_is_peak;

    put_profile(&writer, content);
    end_gzip(&writer);

    profile_destroy(writer.texts);
    free(writer.heaps);
    free(writer.string_ids);
    free(writer.mapping_ids);
    free(writer.location_ids);
    array_free(&writer.stack);
    return writer.status;
}

int pprof_copy_with_time(FILE *stream, const void *file, size_t size, size_t unpacked_size,
                         uint64_t time)
{
    uint8_t *plain = memory_zeroed(unpacked_size, 1);
    z_stream gunzip = {.next_in = (uint8_t *)file,
                       .avail_in = size,
                       .next_out = plain,
                       .avail_out = unpacked_size};
    struct writer writer = {.stream = stream, .status = -ENOMEM};
    Pprof__Profile *message = NULL;

    if (inflateInit2(&gunzip, GZIP_WINDOW) == Z_OK && inflate(&gunzip, Z_FINISH) == Z_STREAM_END)
        message = pprof__profile__unpack(NULL, unpacked_size, plain);
    inflateEnd(&gunzip);
    free(plain);

    if (message && begin_gzip(&writer)) {
        writer.status = 0;
        message->time_nanos = (int64_t)time;
        put(&writer, message);
        end_gzip(&writer);
    }
    pprof__profile__free_unpacked(message, NULL);
    return writer.status;
}
