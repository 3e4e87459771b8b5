#include "client/cfi/reader.h"

#include "client/base/system.h"

enum { ABSOLUTE, ULEB, UNSIGNED_2, UNSIGNED_4, UNSIGNED_8, SLEB = 9, SIGNED_2, SIGNED_4, SIGNED_8 };

static bool can_read(struct reader *reader, uintptr_t address)
{
    if (address - reader->readable.start < reader->readable.size)
        return true;
    if (!system_can_read(address))
        return false;
    reader->readable = (struct extent){address & ~(SMALLEST_PAGE - 1), SMALLEST_PAGE};
    return true;
}

// Damaged data may lead to any page that can be read, a sanitizer's own included.
__attribute__((no_sanitize("address"))) uint64_t reader_unsigned(struct reader *reader, size_t size)
{
    uint64_t value = 0;

    reader->has_failed = reader->has_failed || reader->at > reader->end ||
                         reader->end - reader->at < size || !can_read(reader, reader->at) ||
                         !can_read(reader, reader->at + size - 1);
    if (reader->has_failed)
        return 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)((const uint8_t *)reader->at)[i] << 8 * i;
    reader->at += size;
    return value;
}

static int64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits > 0 && bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

int64_t reader_signed(struct reader *reader, size_t size)
{
    return extend_sign(reader_unsigned(reader, size), 8 * (unsigned)size);
}

static uint64_t read_leb(struct reader *reader, unsigned *bits)
{
    uint64_t value = 0;
    uint64_t byte;

    *bits = 0;
    do {
        byte = reader_unsigned(reader, 1);
        value |= (byte & 0x7f) << *bits;
        *bits += 7;
    } while (byte & 0x80 && *bits < 64);
    reader->has_failed |= (byte & 0x80) != 0;
    return value;
}

uint64_t reader_uleb(struct reader *reader)
{
    return read_leb(reader, &(unsigned){0});
}

int64_t reader_sleb(struct reader *reader)
{
    unsigned bits;
    uint64_t value = read_leb(reader, &bits);

    return extend_sign(value, bits);
}

uintptr_t reader_pointer(struct reader *reader, uint8_t encoding)
{
    uintptr_t base = (encoding & POINTER_BASE) == POINTER_FROM_ITSELF ? reader->at : 0;
    unsigned form = encoding & POINTER_FORM;

    reader->has_failed |= (encoding & POINTER_BASE) > POINTER_FROM_ITSELF;
    if (form == ABSOLUTE)
        return base + reader_unsigned(reader, sizeof(uintptr_t));
    if (form == ULEB || form == SLEB)
        return base + (form == ULEB ? reader_uleb(reader) : (uint64_t)reader_sleb(reader));
    if (form <= UNSIGNED_8)
        return base + reader_unsigned(reader, (size_t)2 << (form - UNSIGNED_2));
    if (form >= SIGNED_2 && form <= SIGNED_8)
        return base + (uint64_t)reader_signed(reader, (size_t)2 << (form - SIGNED_2));
    reader->has_failed = true;
    return 0;
}

struct reader reader_take(struct reader *reader, uint64_t size)
{
    reader->has_failed |= reader->at > reader->end || reader->end - reader->at < size;
    if (reader->has_failed)
        return *reader;
    reader->at += size;
    return reader_over(reader, reader->at - size, reader->at);
}
