#include "daemon/symbols/elf/section_reader.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "daemon/base/memory.h"

enum {
    CHUNK = 1 << 15,
    BEST_RATIO = 1032,      // deflate's; zstd does better only on what is no debug information
    COMPRESSED_BY_ZSTD = 2, // ELFCOMPRESS_ZSTD, which older headers lack
    PADDING = 64,           // ends a string that damage left open
};

#define LARGEST_SECTION UINT32_MAX

struct inflater {
    ZSTD_DStream *zstd; // if it is NULL, `zlib` is in use
    z_stream zlib;
    ZSTD_inBuffer unread; // the rest of `input`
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
static uint64_t take_elf_header(struct section_reader *reader, uint32_t *method)
{
    if (gelf_getclass(reader->file->elf) == ELFCLASS32) {
        Elf32_Chdr header;
        if (!take_header(reader, &header, sizeof header))
            return 0;
        *method = header.ch_type;
        return header.ch_size;
    }

    Elf64_Chdr header;
    if (!take_header(reader, &header, sizeof header))
        return 0;
    *method = header.ch_type;
    return header.ch_size;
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

static bool start_inflater(struct section_reader *reader, uint32_t method)
{
    struct inflater *inflater = reader->inflater = memory_zeroed(1, sizeof *inflater);

    if (method != COMPRESSED_BY_ZSTD)
        return method == ELFCOMPRESS_ZLIB && inflateInit(&inflater->zlib) == Z_OK;
    inflater->zstd = ZSTD_createDStream();
    return inflater->zstd != NULL;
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
    uint32_t method = ELFCOMPRESS_ZLIB;
    bool is_compressed = is_gnu || (header.sh_flags & SHF_COMPRESSED);
    if (is_compressed)
        size = is_gnu ? take_gnu_header(reader) : take_elf_header(reader, &method);
    if (size == 0 || size > LARGEST_SECTION || size / BEST_RATIO > header.sh_size)
        return;

    if (is_compressed && !start_inflater(reader, method))
        return;

    // The file chose this size, so running out of memory must cost only its names.
    reader->bytes = calloc(1, size + PADDING);
    reader->size = reader->bytes ? size : 0;
}

static void stop_reading(struct section_reader *reader)
{
    if (reader->inflater && reader->inflater->zstd)
        ZSTD_freeDStream(reader->inflater->zstd);
    else if (reader->inflater)
        inflateEnd(&reader->inflater->zlib);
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
    inflater->unread = (ZSTD_inBuffer){inflater->input, count};
    return true;
}

// Each of these decompresses what it can, and returns false if the data is damaged.
static bool step_zlib(struct inflater *inflater, ZSTD_outBuffer *output)
{
    z_stream *stream = &inflater->zlib;
    ZSTD_inBuffer *unread = &inflater->unread;

    stream->next_in = inflater->input + unread->pos;
    stream->avail_in = (uInt)(unread->size - unread->pos);
    stream->next_out = (unsigned char *)output->dst + output->pos;
    stream->avail_out = (uInt)(output->size - output->pos);

    int status = inflate(stream, Z_NO_FLUSH);
    unread->pos = unread->size - stream->avail_in;
    output->pos = output->size - stream->avail_out;
    return status == Z_OK || status == Z_STREAM_END;
}

// A section may hold several frames, as lld writes it.
static bool step_zstd(struct inflater *inflater, ZSTD_outBuffer *output)
{
    return !ZSTD_isError(ZSTD_decompressStream(inflater->zstd, output, &inflater->unread));
}

static bool read_compressed(struct section_reader *reader, uint64_t count)
{
    struct inflater *inflater = reader->inflater;
    ZSTD_outBuffer output = {reader->bytes + reader->loaded, count};

    while (output.pos < output.size) {
        if (inflater->unread.pos == inflater->unread.size && !refill(reader))
            return false;

        size_t progress = inflater->unread.pos + output.pos;
        if (!(inflater->zstd ? step_zstd : step_zlib)(inflater, &output) ||
            inflater->unread.pos + output.pos == progress)
            return false;
    }
    return true;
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
