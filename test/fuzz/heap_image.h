// A small address space in which glibc's malloc and jemalloc have each laid out a sound heap.
#pragma once

#include "daemon/inspect/walk.h"

// The ways in which glibc's may differ.
enum {
    IMAGE_PLAIN_LINKS = 1,
    IMAGE_AFTER_2_42 = 2,
    IMAGE_SCATTERED = 4,
};

struct heap_image {
    int file; // for space_open_image()
    mapping_list mappings;
    ARRAY(uint64_t) words;      // the address of each that was written
    ARRAY(struct probe) probes; // one for each live block, in order
};

struct heap_image heap_image_build(unsigned variant);

uint64_t heap_image_get(const struct heap_image *image, uint64_t address);
void heap_image_set(const struct heap_image *image, uint64_t address, uint64_t value);
