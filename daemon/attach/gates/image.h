// The modules that glibc's loader has mapped in another process, read from that process's memory.
// Their files may have been replaced since. Nothing here writes to it, or trusts what it reads.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <sys/types.h>

#include "daemon/base/array.h"
#include "daemon/base/error.h"
#include "daemon/process/maps.h"

struct image_module {
    uint64_t bias, start, end;
    const struct mapping *first_mapping;
    ARRAY(Elf64_Phdr) segments;
    uint64_t symbols, names, gnu_hash, old_hash, versions; // addresses, or 0
    bool is_permanent; // it was loaded at start-up, as far as can be told
};

struct image {
    pid_t pid;
    int memory; // /proc/PID/mem, which stays the caller's
    mapping_list mappings;
    ARRAY(struct image_module) modules; // in the loader's order, from the executable on
    const struct image_module *glibc, *loader;
};

// The error completes "cannot attach to PID (NAME): ". Free the image either way.
int image_open(struct image *image, pid_t pid, int memory, struct error *error);
void image_free(struct image *image);

bool image_read(const struct image *image, uint64_t address, void *bytes, size_t size);

// The module's own definition of a name, in its default version. `st_value` is made an address,
// unless the symbol is thread-local.
bool image_find(const struct image *image, const struct image_module *module, const char *name,
                Elf64_Sym *symbol);

// The same as an address, or 0.
uint64_t image_address(const struct image *image, const struct image_module *module,
                       const char *name);

// The address of the descriptor of one of heaptap's notes, or 0. `fd` has the module's first
// segment at `bias`, so it may also be a library's file.
uint64_t image_find_note(int fd, uint64_t bias, const Elf64_Phdr *segments, size_t count,
                         uint32_t type);

const struct image_module *image_module_at(const struct image *image, uint64_t address);

// Opens the file that the module was loaded from, or returns -1 if that is out of reach.
int image_open_file(const struct image *image, const struct image_module *module);
