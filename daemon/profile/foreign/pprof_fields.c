#include "daemon/profile/foreign/pprof_fields.h"

#include <errno.h>
#include <string.h>

enum { BLOCK_SIZE = 64 << 10, LONGEST_VARINT = 10 };
enum wire_type { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_DELIMITED = 2, WIRE_32_BITS = 5 };
enum scan { SCAN_WHOLE, SCAN_INCOMPLETE, SCAN_MALFORMED };

static enum scan scan_varint(const struct pprof_fields *fields, size_t *position, uint64_t *value)
{
    *value = 0;
    for (unsigned i = 0; i < LONGEST_VARINT; i++) {
        if (*position == fields->bytes.count)
            return SCAN_INCOMPLETE;

        uint8_t byte = fields->bytes.items[(*position)++];
        *value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return SCAN_WHOLE;
    }
    return SCAN_MALFORMED;
}

// Moves `*position` only past a whole field.
static enum scan scan_field(const struct pprof_fields *fields, size_t *position,
                            struct pprof_field *field)
{
    size_t next = *position;
    uint64_t key;
    uint64_t value = 0;

    enum scan scan = scan_varint(fields, &next, &key);
    if (scan != SCAN_WHOLE)
        return scan;

    unsigned type = key & 7;
    *field = (struct pprof_field){.number = key >> 3};
    if (field->number == 0 || (field->number <= PPROF_FIELD_STRING && type != WIRE_DELIMITED))
        return SCAN_MALFORMED;

    if (type == WIRE_VARINT || type == WIRE_DELIMITED)
        scan = scan_varint(fields, &next, &value);
    else if (type == WIRE_64_BITS || type == WIRE_32_BITS)
        value = type == WIRE_64_BITS ? 8 : 4;
    else
        scan = SCAN_MALFORMED;
    if (scan != SCAN_WHOLE)
        return scan;

    uint64_t size = type == WIRE_VARINT ? 0 : value;
    if (size > INPUT_MOST_MESSAGE)
        return SCAN_MALFORMED;
    if (size > fields->bytes.count - next)
        return SCAN_INCOMPLETE;

    field->body = fields->bytes.items + next;
    field->size = size;
    *position = next + size;
    return SCAN_WHOLE;
}

// Returns false if the bytes so far cannot begin a pprof file.
static bool scan_new_fields(struct pprof_fields *fields, size_t *position, unsigned *seen)
{
    for (;;) {
        struct pprof_field field;
        size_t start = *position;
        enum scan scan = scan_field(fields, position, &field);
        if (scan != SCAN_WHOLE)
            return scan == SCAN_INCOMPLETE;

        if (field.number <= PPROF_FIELD_STRING)
            *seen |= 1U << field.number;
        if (field.number == PPROF_FIELD_SAMPLE_TYPE || field.number > PPROF_FIELD_STRING)
            memcpy(array_extend(&fields->heading, *position - start), fields->bytes.items + start,
                   *position - start);
        if (fields->heading.count > INPUT_MOST_MESSAGE)
            return false;
    }
}

int pprof_fields_read(struct pprof_fields *fields, struct input *input, struct error *error)
{
    const unsigned needed = 1U << PPROF_FIELD_SAMPLE_TYPE | 1U << PPROF_FIELD_STRING;
    bool is_plausible = true;
    size_t position = 0;
    unsigned seen = 0;

    for (ssize_t size = BLOCK_SIZE; size == BLOCK_SIZE && is_plausible;) {
        size = input_read(input, array_extend(&fields->bytes, BLOCK_SIZE), BLOCK_SIZE, error);
        if (size < 0)
            return (int)size;
        fields->bytes.count -= BLOCK_SIZE - (size_t)size;
        if (fields->bytes.count > INPUT_MOST_GUNZIPPED)
            return error_set(error, EFBIG,
                             "cannot read %s: it is over the limit of 1 GiB for a pprof file",
                             input->name);
        is_plausible = scan_new_fields(fields, &position, &seen);
    }

    bool is_whole = is_plausible && position == fields->bytes.count;
    if (input->is_damaged || (!is_whole && (seen & needed) == needed))
        return error_set(error, EBADMSG,
                         "cannot read %s: it is cut short or damaged; copy or make it again",
                         input->name);
    if (!is_whole || (seen & needed) != needed)
        return input_refuse(input, error);
    return 0;
}

void pprof_fields_free(struct pprof_fields *fields)
{
    array_free(&fields->bytes);
    array_free(&fields->heading);
}

bool pprof_fields_next(const struct pprof_fields *fields, enum pprof_field_number number,
                       size_t *position, struct pprof_field *field)
{
    while (scan_field(fields, position, field) == SCAN_WHOLE)
        if (field->number == number)
            return true;
    return false;
}
