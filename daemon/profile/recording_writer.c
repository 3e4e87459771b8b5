// Compresses and frames a recording's chunks, and writes them out.

#include <errno.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/profile/recording_format.h"

enum { FLUSH_SIZE = 256 << 10, LEAST_COMPRESSED = 512 };

struct recording_writer {
    int fd;
    int status; // the first failure, after which nothing is written
    uint64_t size;
    struct recording_encoder *encoder;
    ARRAY(uint8_t) packed, deflated, pending;
};

static void put(struct recording_writer *writer, const void *bytes, size_t size)
{
    memcpy(array_extend(&writer->pending, size), bytes, size);
}

static void flush(struct recording_writer *writer)
{
    for (size_t done = 0; done < writer->pending.count && !writer->status;) {
        ssize_t size =
            write(writer->fd, writer->pending.items + done, writer->pending.count - done);
        if (size > 0) {
            done += (size_t)size;
            writer->size += (size_t)size;
        } else if (size == 0 || errno != EINTR) {
            writer->status = size == 0 ? -EIO : -errno;
        }
    }
    writer->pending.count = 0;
}

// Returns the size of `deflated`, or 0 if compression does not pay.
static size_t deflate_packed(struct recording_writer *writer)
{
    if (writer->packed.count < LEAST_COMPRESSED)
        return 0;

    uLongf size = writer->packed.count - writer->packed.count / 8;
    writer->deflated.count = 0;
    int status = compress2(array_extend(&writer->deflated, size), &size, writer->packed.items,
                           writer->packed.count, Z_BEST_SPEED);
    return status == Z_OK ? size : 0;
}

static void write_chunk(void *context, const Recording__Chunk *chunk, bool ends_update)
{
    struct recording_writer *writer = context;
    if (writer->status)
        return;

    size_t size = recording__chunk__get_packed_size(chunk);
    if (size > INPUT_MOST_MESSAGE) {
        writer->status = -EOVERFLOW;
        return;
    }
    writer->packed.count = 0;
    recording__chunk__pack(chunk, array_extend(&writer->packed, size));

    size_t deflated_size = deflate_packed(writer);
    const uint8_t *body = deflated_size ? writer->deflated.items : writer->packed.items;
    struct chunk_header header = {
        .size = htole32(deflated_size ? deflated_size : size),
        .inflated_size = htole32(deflated_size ? size : 0),
        .flags = htole32(ends_update ? RECORDING_ENDS_UPDATE : 0),
    };
    header.checksum = htole32(chunk_checksum(&header, body));

    put(writer, &header, sizeof header);
    put(writer, body, le32toh(header.size));
    if (ends_update || writer->pending.count >= FLUSH_SIZE)
        flush(writer);
}

struct recording_writer *recording_writer_create(int fd)
{
    struct recording_writer *writer = memory_zeroed(1, sizeof *writer);

    writer->fd = fd;
    writer->encoder = recording_encoder_create(write_chunk, writer);
    return writer;
}

void recording_writer_destroy(struct recording_writer *writer)
{
    if (!writer)
        return;

    recording_encoder_destroy(writer->encoder);
    array_free(&writer->packed);
    array_free(&writer->deflated);
    array_free(&writer->pending);
    free(writer);
}

int recording_write(struct recording_writer *writer, const struct profile *profile,
                    enum recording_extent extent)
{
    struct recording_header header = {.version = htole32(RECORDING_VERSION)};

    memcpy(header.magic, RECORDING_MAGIC, sizeof header.magic);
    put(writer, &header, sizeof header);
    recording_encode_all(writer->encoder, profile, extent);
    return writer->status;
}

int recording_append(struct recording_writer *writer, const struct profile *profile)
{
    recording_encode_update(writer->encoder, profile);
    return writer->status;
}

int recording_end(struct recording_writer *writer, const struct profile *profile)
{
    recording_encode_end(writer->encoder, profile);
    return writer->status;
}

uint64_t recording_writer_size(const struct recording_writer *writer)
{
    return writer->size;
}
