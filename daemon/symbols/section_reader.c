#include "daemon/symbols/section_reader.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "daemon/base/memory.h"

enum {
    CHUNK = 1 << 15,
    BEST_DEFLATE_RATIO = 1032,
    PADDING = 64, // ends a string that damage left open
};

#define LARGEST_SECTION UINT32_MAX

struct inflater {
    z_stream stream;
    unsigned char input[CHUNK];
};

static bool take_header(struct section_reader *reader, void *header, size_t size)
{
    if (size > reader->end - reader->offset ||
        !elf_file_read(reader->file, reader->offset, header, size))
        return false;
    reader->offset += size;
    return true;
}

// Each of these returns the size after decompression, or 0.
static uint64_t take_elf_header(struct section_reader *reader)
{
    if (gelf_getclass(reader->file->elf) == ELFCLASS32) {
        Elf32_Chdr header;
        bool is_read = take_header(reader, &header, sizeof header);
        return is_read && header.ch_type == ELFCOMPRESS_ZLIB ? header.ch_size : 0;
    }

    Elf64_Chdr header;
    bool is_read = take_header(reader, &header, sizeof header);
    return is_read && header.ch_type == ELFCOMPRESS_ZLIB ? header.ch_size : 0;
}

static uint64_t take_gnu_header(struct section_reader *reader)
{
    char magic[4];
    uint64_t size;

    bool is_read =
        take_header(reader, magic, sizeof magic) && take_header(reader, &size, sizeof size);
    return is_read && memcmp(magic, "ZLIB", sizeof magic) == 0 ? be64toh(size) : 0;
}

static bool find_section(const struct elf_file *file, const char *prefix, const char *name,
                         GElf_Shdr *header)
{
    char full_name[64];
    uint64_t file_size = (uint64_t)file->status.st_size;

    snprintf(full_name, sizeof full_name, "%s%s", prefix, name);
    return elf_file_section(file, full_name, header) && header->sh_offset <= file_size &&
           header->sh_size <= file_size - header->sh_offset;
}

void section_reader_open(struct section_reader *reader, const struct elf_file *file,
                         const char *name)
{
    *reader = (struct section_reader){.file = file};

    GElf_Shdr header;
    bool is_gnu = !find_section(file, ".debug_", name, &header);
    if (is_gnu && !find_section(file, ".zdebug_", name, &header))
        return;
    reader->offset = header.sh_offset;
    reader->end = header.sh_offset + header.sh_size;

    uint64_t size = header.sh_size;
    bool is_compressed = is_gnu || (header.sh_flags & SHF_COMPRESSED);
    if (is_compressed)
        size = is_gnu ? take_gnu_header(reader) : take_elf_header(reader);
    if (size == 0 || size > LARGEST_SECTION || size / BEST_DEFLATE_RATIO > header.sh_size)
        return;

    if (is_compressed) {
        reader->inflater = memory_zeroed(1, sizeof *reader->inflater);
        if (inflateInit(&reader->inflater->stream) != Z_OK)
            return;
    }

    // The file chose this size, so running out of memory must cost only its names.
    reader->bytes = calloc(1, size + PADDING);
    reader->size = reader->bytes ? size : 0;
}

static void stop_reading(struct section_reader *reader)
{
    if (reader->inflater)
        inflateEnd(&reader->inflater->stream);
    free(reader->inflater);
    reader->inflater = NULL;
    reader->file = NULL;
}

void section_reader_close(struct section_reader *reader)
{
    stop_reading(reader);
    free(reader->bytes);
    *reader = (struct section_reader){0};
}

static bool refill(struct section_reader *reader)
{
    struct inflater *inflater = reader->inflater;
    size_t count = reader->end - reader->offset < CHUNK ? reader->end - reader->offset : CHUNK;

    if (!elf_file_read(reader->file, reader->offset, inflater->input, count))
        return false;
    reader->offset += count;
    inflater->stream.next_in = inflater->input;
    inflater->stream.avail_in = (uInt)count;
    return true;
}

static bool read_compressed(struct section_reader *reader, uint64_t count)
{
    z_stream *stream = &reader->inflater->stream;
    stream->next_out = reader->bytes + reader->loaded;
    stream->avail_out = (uInt)count;

    int status = Z_OK;
    while (status == Z_OK && stream->avail_out > 0) {
        if (stream->avail_in == 0 && !refill(reader))
            return false;
        status = inflate(stream, Z_NO_FLUSH);
    }
    return stream->avail_out == 0 && status != Z_DATA_ERROR;
}

static bool read_plain(struct section_reader *reader, uint64_t count)
{
    return elf_file_read(reader->file, reader->offset + reader->loaded,
                         reader->bytes + reader->loaded, count);
}

bool section_reader_load(struct section_reader *reader, uint64_t size)
{
    if (size <= reader->loaded)
        return true;
    if (size > reader->size || !reader->file)
        return false;

    uint64_t count = (reader->size - size < CHUNK ? reader->size : size + CHUNK) - reader->loaded;
    bool is_read = reader->inflater ? read_compressed(reader, count) : read_plain(reader, count);
    if (is_read)
        reader->loaded += count;
    if (!is_read || reader->loaded == reader->size)
        stop_reading(reader);
    return is_read;
}
