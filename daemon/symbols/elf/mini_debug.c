#include "daemon/symbols/elf/mini_debug.h"

#include <lzma.h>
#include <stdlib.h>

enum {
    CHUNK = 1 << 15,
    LARGEST_IMAGE = 256 << 20,
    DECODER_MEMORY = 128 << 20, // twice what `xz -9` needs
};

struct unpacking {
    lzma_stream stream;
    const struct elf_file *file;
    uint64_t offset, left; // of the section
    unsigned char input[CHUNK];
    unsigned char *image;
};

static bool refill(struct unpacking *unpacking)
{
    size_t count = unpacking->left < CHUNK ? unpacking->left : CHUNK;

    if (!elf_file_read(unpacking->file, unpacking->offset, unpacking->input, count))
        return false;
    unpacking->offset += count;
    unpacking->left -= count;
    unpacking->stream.next_in = unpacking->input;
    unpacking->stream.avail_in = count;
    return true;
}

// The file chooses the size, so running out of memory must cost only its names.
static bool make_room(struct unpacking *unpacking)
{
    size_t used = unpacking->stream.total_out;
    size_t size = used ? 2 * used : CHUNK;
    unsigned char *image = size <= LARGEST_IMAGE ? realloc(unpacking->image, size) : NULL;

    if (!image)
        return false;
    unpacking->image = image;
    unpacking->stream.next_out = image + used;
    unpacking->stream.avail_out = size - used;
    return true;
}

// A stream that is cut short ends in LZMA_BUF_ERROR.
static bool unpack(struct unpacking *unpacking)
{
    lzma_stream *stream = &unpacking->stream;
    lzma_ret status = lzma_stream_decoder(stream, DECODER_MEMORY, 0);

    while (status == LZMA_OK && (stream->avail_in || refill(unpacking)) &&
           (stream->avail_out || make_room(unpacking)))
        status = lzma_code(stream, LZMA_RUN);
    return status == LZMA_STREAM_END;
}

struct elf_file *mini_debug_open(const struct elf_file *file)
{
    GElf_Shdr header;
    if (!file || !elf_file_section(file, ".gnu_debugdata", &header))
        return NULL;

    struct unpacking unpacking = {LZMA_STREAM_INIT, file, header.sh_offset, header.sh_size};
    bool is_whole = unpack(&unpacking);
    size_t size = unpacking.stream.total_out;

    lzma_end(&unpacking.stream);
    if (is_whole)
        return elf_file_adopt_image(unpacking.image, size);
    free(unpacking.image);
    return NULL;
}
