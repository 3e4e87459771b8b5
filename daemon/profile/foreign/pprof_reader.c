// The functions that return text return NULL, or what is wrong with the file.

#include "daemon/profile/foreign/pprof_reader.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/foreign/pprof_fields.h"
#include "daemon/profile/foreign/pprof_types.h"
#include "proto/pprof.pb-c.h"

// Twenty years. Some writers give the time since 1970 as the duration.
#define LONGEST_DURATION (INT64_C(1000000000) * 86400 * 365 * 20)

enum { MOST_COMMENTS = 4096 }; // later ones are not looked at

static const char TOO_LARGE[] = "it is larger than heaptap's limits";

// What an id stands for. Which member depends on the kind of id.
struct entry {
    uint64_t id;
    union {
        struct {
            uint32_t module;
            uint64_t bias;
        };
        struct profile_line function;
        uint32_t location;
    };
};

struct id_map {
    ARRAY(struct entry) entries;
    struct table index;
};

struct reader {
    struct pprof_fields fields;
    struct profile *profile;
    ARRAY(uint32_t) strings; // the profile's index for each of the file's
    bool has_bad_string;     // some index was out of range
    struct id_map mappings, functions, locations;
    ARRAY(uint32_t) process_labels;
    struct table process_index, heap_index;
    ARRAY(struct profile_line) some_lines; // scratch

    size_t value_count;
    // Of each column, the places of its main type and of its remainder among the values, plus one.
    size_t places[PPROF_COLUMNS][2];
    bool has_standard_type, is_peak, has_negative;
    uint64_t interval;
    uint32_t default_heap_name;
};

static const struct entry *find_id(const struct id_map *map, uint64_t id)
{
    // Most writers number their entries from 1.
    if (id - 1 < map->entries.count && map->entries.items[id - 1].id == id)
        return &map->entries.items[id - 1];

    table_for_each_match (match, &map->index, hash_pair(id, 0))
        if (map->entries.items[match.index].id == id)
            return &map->entries.items[match.index];
    return NULL;
}

static const char *add_id(struct id_map *map, struct entry entry, size_t most)
{
    if (map->entries.count >= most - 1)
        return TOO_LARGE;
    if (entry.id == 0 || find_id(map, entry.id))
        return "an id is zero or repeated";

    table_add(&map->index, hash_pair(entry.id, 0), map->entries.count);
    *array_push(&map->entries) = entry;
    return NULL;
}

static void free_ids(struct id_map *map)
{
    array_free(&map->entries);
    table_free(&map->index);
}

static uint32_t string_at(struct reader *reader, int64_t index)
{
    if ((uint64_t)index < reader->strings.count)
        return reader->strings.items[index];
    reader->has_bad_string = true;
    return 0;
}

static const char *text_at(struct reader *reader, int64_t index)
{
    return profile_text(reader->profile, string_at(reader, index));
}

static const char *read_strings(struct reader *reader)
{
    struct pprof_field field;

    for (size_t at = 0; pprof_fields_next(&reader->fields, PPROF_FIELD_STRING, &at, &field);) {
        if (reader->strings.count >= INPUT_MOST_ENTRIES)
            return TOO_LARGE;
        if (reader->strings.count == 0 && field.size)
            return "its first string is not empty";

        char *text = memory_zeroed(field.size + 1, 1);
        for (size_t i = 0; i < field.size; i++)
            text[i] = (char)(field.body[i] ? field.body[i] : '?');
        *array_push(&reader->strings) = profile_string(reader->profile, text);
        free(text);
    }
    return NULL;
}

static const char *read_mapping(struct reader *reader, const void *decoded)
{
    const Pprof__Mapping *message = decoded;
    struct profile_module module = {
        .path = string_at(reader, message->filename),
        .build_id = string_at(reader, message->build_id),
        .start = message->memory_start,
        .end = message->memory_limit,
        .bias = input_guess_bias(message->memory_start, message->file_offset),
        .is_executable = reader->mappings.entries.count == 0,
    };

    struct entry entry = {.id = message->id, .module = profile_module(reader->profile, &module)};
    entry.bias = entry.module ? module.bias : 0;
    return add_id(&reader->mappings, entry, INPUT_MOST_OWNERS);
}

static const char *read_function(struct reader *reader, const void *decoded)
{
    const Pprof__Function *message = decoded;
    struct profile_line function = {
        .function = string_at(reader, message->name ? message->name : message->system_name),
        .system_name = string_at(reader, message->system_name),
        .file = string_at(reader, message->filename),
    };

    return add_id(&reader->functions, (struct entry){.id = message->id, .function = function},
                  INPUT_MOST_ENTRIES);
}

// Some writers give many locations one address, or none. Then the names tell them apart.
static uint32_t add_location(struct profile *profile, uint32_t module, uint64_t address,
                             const struct profile_line *lines, uint32_t count)
{
    bool is_made_up = count && (address & PPROF_NAMED_FRAME_MASK) == PPROF_NAMED_FRAME;

    if (!module && (!address || is_made_up))
        return profile_named_location(profile, lines, count);

    size_t known_count = profile->locations.count;
    uint32_t location = profile_location(profile, module, address);
    if (count == 0)
        return location;
    if (location == known_count) {
        profile_set_lines(profile, location, lines, count);
        return location;
    }

    const struct profile_location *known = &profile->locations.items[location];
    if (known->line_count == count &&
        memcmp(&profile->lines.items[known->first_line], lines, count * sizeof *lines) == 0)
        return location;
    return profile_named_location(profile, lines, count);
}

static const char *read_location(struct reader *reader, const void *decoded)
{
    const Pprof__Location *message = decoded;
    struct profile *profile = reader->profile;

    if (message->n_line > INPUT_MOST_LINES ||
        profile->lines.count + message->n_line > INPUT_MOST_ENTRIES)
        return TOO_LARGE;

    reader->some_lines.count = 0;
    struct profile_line *lines = array_extend(&reader->some_lines, message->n_line);
    for (size_t i = 0; i < message->n_line; i++) {
        const Pprof__Line *line = message->line[i];
        const struct entry *function = find_id(&reader->functions, line->function_id);
        if (!function)
            return "a location refers to a missing function";
        lines[i] = function->function;
        lines[i].line = (uint64_t)line->line <= UINT32_MAX ? (uint32_t)line->line : 0;
    }

    const struct entry *mapping = find_id(&reader->mappings, message->mapping_id);
    if (!mapping && message->mapping_id)
        return "a location refers to a missing mapping";

    bool is_placed = mapping && message->address;
    uint32_t location =
        add_location(profile, is_placed ? mapping->module : 0,
                     message->address - (is_placed ? mapping->bias : 0), lines, message->n_line);
    return add_id(&reader->locations, (struct entry){.id = message->id, .location = location},
                  INPUT_MOST_ENTRIES);
}

// `label` is the string of the sample's `process` label, which tells apart two with one pid.
static uint32_t process_of(struct reader *reader, uint32_t pid, uint32_t label)
{
    struct profile *profile = reader->profile;

    table_for_each_match (match, &reader->process_index, hash_pair(pid, label))
        if (profile->processes.items[match.index].pid == pid &&
            reader->process_labels.items[match.index] == label)
            return match.index;

    table_add(&reader->process_index, hash_pair(pid, label), profile->processes.count);
    *array_push(&reader->process_labels) = label;
    array_push(&profile->processes)->pid = pid;
    return profile->processes.count - 1;
}

static uint32_t heap_of(struct reader *reader, uint32_t process, uint32_t name)
{
    struct profile *profile = reader->profile;

    table_for_each_match (match, &reader->heap_index, hash_pair(process, name)) {
        const struct profile_heap *known = &profile->heaps.items[match.index];
        if (known->process == process && known->name == name)
            return match.index;
    }

    table_add(&reader->heap_index, hash_pair(process, name), profile->heaps.count);
    *array_push(&profile->heaps) =
        (struct profile_heap){process, name, reader->interval, reader->interval};
    return profile->heaps.count - 1;
}

static void read_labels(struct reader *reader, const Pprof__Sample *message,
                        struct profile_site *key)
{
    uint32_t heap_name = reader->default_heap_name;
    uint32_t pid = 0;
    uint32_t process = 0;

    for (size_t i = 0; i < message->n_label; i++) {
        const Pprof__Label *label = message->label[i];
        const char *name = text_at(reader, label->key);
        uint32_t value = string_at(reader, label->str);

        if (strcmp(name, "heap") == 0 && value)
            heap_name = value;
        else if (strcmp(name, "pid") == 0)
            pid = value ? strtoul(text_at(reader, label->str), NULL, 10) : (uint32_t)label->num;
        else if (strcmp(name, "process") == 0)
            process = value;
        else if (strcmp(name, "thread") == 0)
            key->thread = value;
        else if (strcmp(name, "tag") == 0)
            key->tag = value;
    }
    key->heap = heap_of(reader, process_of(reader, pid, process), heap_name);
}

static const char *read_stack(struct reader *reader, const Pprof__Sample *message, uint32_t *node)
{
    struct profile *profile = reader->profile;
    size_t frames = 0;

    for (size_t i = message->n_location_id; i-- > 0;) {
        const struct entry *entry = find_id(&reader->locations, message->location_id[i]);
        if (!entry)
            return "a sample refers to a missing location";

        uint32_t lines = profile->locations.items[entry->location].line_count;
        frames += lines ? lines : 1;
        if (frames > INPUT_MOST_FRAMES || profile->nodes.count >= INPUT_MOST_NODES)
            return TOO_LARGE;
        *node = profile_node(profile, *node, entry->location);
    }
    return NULL;
}

static double value_of(struct reader *reader, const Pprof__Sample *message,
                       enum pprof_column column)
{
    double sum = 0;

    for (size_t i = 0; i < COUNT_OF(reader->places[column]); i++) {
        size_t place = reader->places[column][i];
        int64_t value = place ? message->value[place - 1] : 0;

        reader->has_negative |= value < 0;
        sum += value < 0 ? 0 : (double)value;
    }
    return sum;
}

static const char *read_sample(struct reader *reader, const void *decoded)
{
    const Pprof__Sample *message = decoded;
    struct profile *profile = reader->profile;
    struct profile_site key = {0};

    if (message->n_value != reader->value_count)
        return "a sample has the wrong number of values";
    if (profile->sites.count >= INPUT_MOST_ENTRIES || profile->heaps.count >= INPUT_MOST_OWNERS)
        return TOO_LARGE;
    const char *problem = read_stack(reader, message, &key.node);
    if (problem)
        return problem;
    read_labels(reader, message, &key);

    uint32_t site = profile_site(profile, &key);
    struct site_totals totals = *profile->sites.items[site].totals;
    struct tally *inuse = reader->is_peak ? &totals.peak : &totals.live;
    totals.allocated.blocks += value_of(reader, message, ALLOC_OBJECTS);
    totals.allocated.bytes += value_of(reader, message, ALLOC_SPACE);
    inuse->blocks += value_of(reader, message, INUSE_OBJECTS);
    inuse->bytes += value_of(reader, message, INUSE_SPACE);
    profile_set_totals(profile, site, &totals);
    return NULL;
}

// Each kind refers only to those before it.
static const struct {
    enum pprof_field_number number;
    const ProtobufCMessageDescriptor *type;
    const char *(*read)(struct reader *reader, const void *decoded);
} KINDS[] = {
    {PPROF_FIELD_MAPPING, &pprof__mapping__descriptor, read_mapping},
    {PPROF_FIELD_FUNCTION, &pprof__function__descriptor, read_function},
    {PPROF_FIELD_LOCATION, &pprof__location__descriptor, read_location},
    {PPROF_FIELD_SAMPLE, &pprof__sample__descriptor, read_sample},
};

static const char *read_entries(struct reader *reader)
{
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        struct pprof_field field;
        for (size_t at = 0; pprof_fields_next(&reader->fields, KINDS[kind].number, &at, &field);) {
            void *message = input_decode(KINDS[kind].type, field.body, field.size);
            if (!message)
                return "an entry is malformed";

            const char *problem = KINDS[kind].read(reader, message);
            input_free_decoded(message);
            if (problem)
                return problem;
        }
    }
    return reader->has_bad_string ? "it refers to a missing string" : NULL;
}

static bool has_column(const struct reader *reader, enum pprof_column column)
{
    return reader->places[column][0] || reader->places[column][1];
}

// Returns whether any of the sample types gives the bytes of a heap.
static bool read_sample_types(struct reader *reader, const Pprof__Profile *heading)
{
    reader->value_count = heading->n_sample_type;
    for (size_t i = 0; i < heading->n_sample_type; i++) {
        const struct pprof_type *type =
            pprof_type_find(text_at(reader, heading->sample_type[i]->type),
                            text_at(reader, heading->sample_type[i]->unit));

        if (type && !reader->places[type->column][type->is_remainder]) {
            reader->places[type->column][type->is_remainder] = i + 1;
            reader->has_standard_type |= pprof_type_is_standard(type);
        }
    }
    return has_column(reader, ALLOC_SPACE) || has_column(reader, INUSE_SPACE);
}

static void read_comment(struct reader *reader, const char *text)
{
    bool is_loss = strncmp(text, PPROF_LOSS_PREFIX, strlen(PPROF_LOSS_PREFIX)) == 0;
    bool is_note = strncmp(text, PPROF_NOTE_PREFIX, strlen(PPROF_NOTE_PREFIX)) == 0;

    reader->is_peak |= strcmp(text, PPROF_PEAK_COMMENT) == 0;
    if (is_loss || is_note)
        profile_note(reader->profile, PROFILE_NONE, is_loss, strchr(text, ' ') + 1);
}

static void read_heading(struct reader *reader, const Pprof__Profile *heading)
{
    struct profile *profile = reader->profile;

    for (size_t i = 0; i < heading->n_comment && i < MOST_COMMENTS; i++)
        read_comment(reader, text_at(reader, heading->comment[i]));
    if (heading->period > 0 && heading->period_type &&
        strcmp(text_at(reader, heading->period_type->unit), "bytes") == 0 &&
        (heading->period > 1 || reader->has_standard_type))
        reader->interval = (uint64_t)heading->period;
    reader->default_heap_name = profile_string(profile, "heap");

    profile->start_time = heading->time_nanos > 0 ? (uint64_t)heading->time_nanos : 0;
    if (heading->duration_nanos > 0 && heading->duration_nanos < LONGEST_DURATION)
        profile->duration = (uint64_t)heading->duration_nanos;
    profile->is_finished = true;
}

// A metric is nothing without its bytes, and a profile has blocks for all of its metrics or none.
static unsigned lacks_of(const struct reader *reader, enum pprof_column objects, unsigned metric)
{
    if (!has_column(reader, objects + 1))
        return metric;
    return has_column(reader, objects) ? 0 : LACKS_BLOCKS;
}

static void finish(struct reader *reader)
{
    struct profile *profile = reader->profile;

    profile->lacks = LACKS_VARIANCE | LACKS_HISTOGRAMS |
                     (reader->is_peak ? LACKS_LIVE : LACKS_PEAK) |
                     lacks_of(reader, ALLOC_OBJECTS, LACKS_ALLOCATED) |
                     lacks_of(reader, INUSE_OBJECTS, LACKS_LIVE | LACKS_PEAK);
    if (reader->has_negative)
        profile_note(profile, PROFILE_NONE, true,
                     "the file has negative values, as a difference does, and they are left out");

    if (profile->heaps.count == 0)
        heap_of(reader, process_of(reader, 0, 0), reader->default_heap_name);

    // The file names one executable, and of several processes it does not say whose that is.
    uint32_t path = 0;
    if (profile->processes.count == 1 && reader->mappings.entries.count)
        path = profile->modules.items[reader->mappings.entries.items[0].module].path;
    uint32_t name =
        profile_string(profile, path ? basename(profile_text(profile, path)) : "unknown");
    array_for_each (process, &profile->processes) {
        process->name = name;
        process->command = path;
    }
}

static int read_profile(struct reader *reader, const Pprof__Profile *heading, const char *name,
                        struct error *error)
{
    const char *problem = heading ? read_strings(reader) : "its heading is malformed";

    if (!problem && !read_sample_types(reader, heading) && !reader->has_bad_string) {
        const Pprof__ValueType *last = heading->sample_type[heading->n_sample_type - 1];
        return error_set(error, EINVAL,
                         "%s is not a heap profile: it measures %.100s in %.100s; give one with "
                         "bytes in use or allocated",
                         name, text_at(reader, last->type), text_at(reader, last->unit));
    }
    if (!problem) {
        read_heading(reader, heading);
        problem = read_entries(reader);
    }
    if (problem)
        return error_set(error, EBADMSG, "cannot read the pprof file %s: %s; make it again", name,
                         problem);

    finish(reader);
    return 0;
}

int pprof_read(struct input *input, struct profile **profile, struct error *error)
{
    struct reader reader = {.profile = profile_create()};

    int status = pprof_fields_read(&reader.fields, input, error);
    if (status == 0) {
        Pprof__Profile *heading = input_decode(
            &pprof__profile__descriptor, reader.fields.heading.items, reader.fields.heading.count);
        status = read_profile(&reader, heading, input->name, error);
        input_free_decoded(heading);
    }

    if (status == 0)
        *profile = reader.profile;
    else
        profile_destroy(reader.profile);
    pprof_fields_free(&reader.fields);
    array_free(&reader.strings);
    array_free(&reader.some_lines);
    free_ids(&reader.mappings);
    free_ids(&reader.functions);
    free_ids(&reader.locations);
    array_free(&reader.process_labels);
    table_free(&reader.process_index);
    table_free(&reader.heap_index);
    return status;
}
