#include "daemon/profile/foreign/memory_map.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

#define DELETED " (deleted)"

enum { MOST_MAPPINGS = 1 << 16, MOST_LISTED = 3 };

// The files that gave no names.
struct misses {
    char *text;
    size_t count;
};

bool memory_map_recognise(const char *line)
{
    return strcmp(line, "MAPPED_LIBRARIES:") == 0 || strcmp(line, "--- Memory map: ---") == 0;
}

// What follows the range in /proc/PID/maps, up to the path.
static bool take_details(char **text, struct code_mapping *mapping, bool *is_code)
{
    uint64_t unused;

    *text += strspn(*text, " \t");
    if (strspn(*text, "-rwxps") != 4)
        return false;
    *is_code = (*text)[2] == 'x';
    *text += 4;

    mapping->has_offset = true;
    return lines_take_hex(text, &mapping->offset) && lines_take_hex(text, &unused) &&
           lines_take(text, ":") && lines_take_hex(text, &unused) &&
           lines_take_decimal(text, &unused);
}

// Takes "START-END rights offset device inode PATH", or the older "START-END: PATH".
static bool parse_mapping(char *text, struct profile *profile, struct code_mapping *mapping)
{
    bool is_code = true;

    if (!lines_take_hex(&text, &mapping->start) || !lines_take(&text, "-") ||
        !lines_take_hex(&text, &mapping->end) ||
        !(lines_take(&text, ":") || take_details(&text, mapping, &is_code)))
        return false;

    text += strspn(text, " \t");
    size_t length = strlen(text);
    mapping->is_deleted =
        length > strlen(DELETED) && strcmp(text + length - strlen(DELETED), DELETED) == 0;
    if (mapping->is_deleted)
        text[length - strlen(DELETED)] = '\0';
    if (!is_code || !*text || *text == '[' || mapping->start >= mapping->end)
        return false;

    mapping->path = profile_string(profile, text);
    return true;
}

static void add_mapping(struct memory_map *map, const struct profile *profile,
                        struct code_mapping mapping)
{
    struct code_mapping *last =
        map->mappings.count ? &map->mappings.items[map->mappings.count - 1] : NULL;

    // The kernel lists a range in parts once a program has changed the rights to some of it.
    if (last && last->path == mapping.path && last->end == mapping.start &&
        last->offset + (last->end - last->start) == mapping.offset) {
        last->end = mapping.end;
        return;
    }

    if (!map->program && !strstr(basename(profile_text(profile, mapping.path)), ".so"))
        map->program = mapping.path;
    mapping.is_executable = mapping.path == map->program;
    *array_push(&map->mappings) = mapping;
}

void memory_map_read(struct memory_map *map, struct lines *lines, struct profile *profile)
{
    while (lines_next(lines)) {
        struct code_mapping mapping = {0};

        if (memory_map_recognise(lines->text))
            lines_fail(lines, "this file holds several dumps; give each as a file of its own");
        else if (map->mappings.count >= MOST_MAPPINGS)
            lines_fail(lines, "it is over the limit of 65,536 mappings of code");
        else if (parse_mapping(lines->text, profile, &mapping))
            add_mapping(map, profile, mapping);
    }
}

void memory_map_free(struct memory_map *map)
{
    array_free(&map->mappings);
}

// A location lies inside the call, and so just before the return address.
static void place(struct dumped_address *entry, struct profile *profile, uint32_t module,
                  uint64_t bias)
{
    entry->location = profile_location(profile, module, entry->address - bias - 1);
}

uint32_t code_mapping_place(struct code_mapping *mapping, struct profile *profile,
                            const char *build_id, uint64_t bias)
{
    struct profile_module entry = {
        .path = mapping->path,
        .build_id = profile_string(profile, build_id),
        .start = mapping->start,
        .end = mapping->end,
        .bias = bias,
        .is_executable = mapping->is_executable,
    };
    uint32_t module = profile_module(profile, &entry);

    for (size_t i = 0; i < mapping->address_count; i++)
        place(&mapping->addresses[i], profile, module, bias);
    mapping->is_placed = true;
    return module;
}

static void place_mapping(struct code_mapping *mapping, struct profile *profile,
                          const struct binary_namer *namer, struct misses *misses)
{
    const char *reason = namer ? namer->name(namer->context, profile, mapping) : NULL;

    if (!namer || reason)
        code_mapping_place(mapping, profile, "", input_guess_bias(mapping->start, mapping->offset));
    if (reason && misses->count++ < MOST_LISTED)
        phrase_add(&misses->text, ", ", "%.200s %s", profile_text(profile, mapping->path), reason);
}

static void note_misses(struct profile *profile, struct misses *misses)
{
    if (misses->count > MOST_LISTED)
        phrase_add(&misses->text, ", ", "and %zu more cannot be used", misses->count - MOST_LISTED);

    char *text =
        memory_format("some calls have no names, since %s; put the build%s that ran in the "
                      "dump's folder, or read the dump where it was made",
                      misses->text, phrase_plural(misses->count));
    profile_note(profile, PROFILE_NONE, false, text);
    free(text);
}

static int compare_starts(const void *one, const void *other)
{
    const struct code_mapping *first = one;
    const struct code_mapping *second = other;

    return (first->start > second->start) - (first->start < second->start);
}

// Some processors return from a signal through the vDSO, which is no file.
static void place_outside(struct dumped_address *entry, struct profile *profile)
{
    place(entry, profile, 0, 0);
    entry->may_end_signal = true;
}

static void share_out(struct memory_map *map, struct profile *profile,
                      struct dumped_address *addresses, size_t count)
{
    size_t next = 0;

    if (map->mappings.count)
        qsort(map->mappings.items, map->mappings.count, sizeof *map->mappings.items,
              compare_starts);
    array_for_each (mapping, &map->mappings) {
        while (next < count && addresses[next].address <= mapping->start)
            place_outside(&addresses[next++], profile);

        mapping->addresses = next < count ? &addresses[next] : NULL;
        for (; next < count && addresses[next].address <= mapping->end; next++)
            mapping->address_count++;
    }
    while (next < count)
        place_outside(&addresses[next++], profile);
}

void memory_map_place(struct memory_map *map, struct profile *profile,
                      struct dumped_address *addresses, size_t count,
                      const struct binary_namer *namer)
{
    struct misses misses = {memory_copy_text("")};

    share_out(map, profile, addresses, count);
    array_for_each (mapping, &map->mappings)
        if (mapping->address_count && namer)
            namer->name(namer->context, profile, mapping);
    array_for_each (mapping, &map->mappings)
        if (mapping->address_count && !mapping->is_placed)
            place_mapping(mapping, profile, namer, &misses);

    if (misses.count)
        note_misses(profile, &misses);
    free(misses.text);
}
