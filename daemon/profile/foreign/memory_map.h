// The mappings that end a dump, and how they turn its addresses into a profile's locations.
#pragma once

#include "daemon/profile/foreign/lines.h"
#include "daemon/profile/profile.h"

// A return address of the dump.
struct dumped_address {
    uint64_t address;
    const struct dumped_address *callee; // the next inner frame in one of its stacks, or NULL
    uint32_t location;
    bool may_end_signal; // so the frame outside it was interrupted, and made no call
};

// A range of code that came from a file.
struct code_mapping {
    uint64_t start, end, offset;
    uint32_t path;   // string
    bool has_offset; // the older form of the list has none
    bool is_deleted; // the file had been removed or replaced by the time of the dump
    bool is_executable, is_placed;
    struct dumped_address *addresses; // those within it
    size_t address_count;
};

// A dump has no build ids, so only a look into a file can tell whether it was the one. If `name`
// finds it, it calls code_mapping_place(), names the locations and returns NULL. Otherwise it
// returns the reason, as a clause that follows the path, such as "is not here". It may set
// `may_end_signal`, and is asked again for each file that failed before others had set theirs.
struct binary_namer {
    const char *(*name)(const void *context, struct profile *profile, struct code_mapping *mapping);
    const void *context;
};

// Adds the mapping's module to the profile, and sets the location of each of its addresses.
uint32_t code_mapping_place(struct code_mapping *mapping, struct profile *profile,
                            const char *build_id, uint64_t bias);

struct memory_map {
    ARRAY(struct code_mapping) mappings;
    uint32_t program; // string: the path of the executable, if it is known
};

// Whether the line is the one that opens the list.
bool memory_map_recognise(const char *line);

// Reads the lines that follow that one, to the end of the file.
void memory_map_read(struct memory_map *map, struct lines *lines, struct profile *profile);
void memory_map_free(struct memory_map *map);

// Sets the location of every address, and notes which files gave no names. The addresses must be
// distinct and in order. `namer` may be NULL.
void memory_map_place(struct memory_map *map, struct profile *profile,
                      struct dumped_address *addresses, size_t count,
                      const struct binary_namer *namer);
