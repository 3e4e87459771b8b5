// What the parts of the recording's writer and reader agree on:
//
//     profile -> recording_encode.c -> Chunk -> recording_writer.c -> bytes
//     profile <- recording_decode.c <- Chunk <- recording_reader.c <- bytes
#pragma once

#include <endian.h>
#include <string.h>
#include <zlib.h>

#include "daemon/profile/input.h"
#include "daemon/profile/recording.h"
#include "proto/recording.pb-c.h"

#define RECORDING_MAGIC "\x89HEAPTAP"

// Far above any real figure, and low enough that no sum of them overflows.
#define RECORDING_MOST_AMOUNT 0x1p64
#define RECORDING_MOST_VARIANCE 0x1p128

enum {
    RECORDING_VERSION = 1,
    RECORDING_ENDS_UPDATE = 1, // a flag of a chunk
};

// The numbers in both headers are little-endian.
struct recording_header {
    char magic[8];
    uint32_t version;
};
_Static_assert(sizeof(struct recording_header) == 12, "the format fixes the size");

struct chunk_header {
    uint32_t size;
    uint32_t inflated_size; // 0 if the body is not compressed
    uint32_t flags;
    uint32_t checksum;
};
_Static_assert(sizeof(struct chunk_header) == 16, "the format fixes the size");

static inline uint32_t chunk_checksum(const struct chunk_header *header, const uint8_t *body)
{
    uLong start = crc32(0, (const Bytef *)header, offsetof(struct chunk_header, checksum));
    return (uint32_t)crc32(start, body, le32toh(header->size));
}

// A round number's low bits are zero, and a varint is short when its high bits are.
static inline uint64_t amount_encode(double amount)
{
    uint64_t bits;
    memcpy(&bits, &amount, sizeof bits);
    return __builtin_bswap64(bits);
}

static inline double amount_decode(uint64_t code)
{
    uint64_t bits = __builtin_bswap64(code);
    double amount;
    memcpy(&amount, &bits, sizeof amount);
    return amount;
}

// Turns a growing profile into chunks, and remembers what it has already given out.
struct recording_encoder;

typedef void chunk_sink(void *context, const Recording__Chunk *chunk, bool ends_update);

struct recording_encoder *recording_encoder_create(chunk_sink *sink, void *context);
void recording_encoder_destroy(struct recording_encoder *encoder);
void recording_encode_all(struct recording_encoder *encoder, const struct profile *profile,
                          enum recording_extent extent);
void recording_encode_update(struct recording_encoder *encoder, const struct profile *profile);
void recording_encode_end(struct recording_encoder *encoder, const struct profile *profile);

// Builds a profile from chunks. Set `profile` in a zeroed one to begin.
struct recording_decoder {
    struct profile *profile;
    bool has_session, is_interim, is_open;
    size_t text_size;
    size_t change_count;                   // in all snapshots
    ARRAY(uint32_t) depths;                // of each node, in frames
    ARRAY(struct snapshot_rss) rss;        // for the next snapshot
    ARRAY(struct profile_line) some_lines; // scratch
};

// Returns NULL, or what is wrong with the chunk. Then the profile is only fit to be destroyed.
const char *recording_decode(struct recording_decoder *decoder, const Recording__Chunk *chunk);

// Leaves the profile alone.
void recording_decoder_free(struct recording_decoder *decoder);

// recording_read(), for a caller that has looked at the first bytes.
int recording_read_input(struct input *input, struct profile **profile, struct error *error);
