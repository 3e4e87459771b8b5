// A pprof file as a list of top-level fields. The file is one protobuf message, which takes many
// times its size once decoded, so its fields are found here and decoded one at a time.
#pragma once

#include "daemon/base/array.h"
#include "daemon/profile/input.h"

enum pprof_field_number {
    PPROF_FIELD_SAMPLE_TYPE = 1,
    PPROF_FIELD_SAMPLE = 2,
    PPROF_FIELD_MAPPING = 3,
    PPROF_FIELD_LOCATION = 4,
    PPROF_FIELD_FUNCTION = 5,
    PPROF_FIELD_STRING = 6,
};

struct pprof_field {
    uint64_t number;
    const uint8_t *body;
    size_t size;
};

struct pprof_fields {
    ARRAY(uint8_t) bytes;
    // The sample types and the fields that follow the strings in number, as a small Profile.
    ARRAY(uint8_t) heading;
};

// Reads to the end, but gives up at the first sign that this is no pprof file.
int pprof_fields_read(struct pprof_fields *fields, struct input *input, struct error *error);
void pprof_fields_free(struct pprof_fields *fields);

// Finds the next field with this number. `*position` starts at 0.
bool pprof_fields_next(const struct pprof_fields *fields, enum pprof_field_number number,
                       size_t *position, struct pprof_field *field);
