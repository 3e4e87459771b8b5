// What the readers of untrusted files share: their source of bytes, the limits on what they build,
// and decoding in bounded memory. docs/recording-format.md lists the limits for users.
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <sys/types.h>
#include <zlib.h>

#include "daemon/base/error.h"

enum {
    INPUT_MOST_GUNZIPPED = 1 << 30, // bytes
    INPUT_MOST_TEXT = 1 << 30,      // bytes in all strings
    INPUT_MOST_MESSAGE = 16 << 20,  // bytes in one protobuf message
    INPUT_MOST_NODES = 1 << 26,
    INPUT_MOST_ENTRIES = 1 << 24, // of each of sites, locations, lines and strings
    INPUT_MOST_OWNERS = 1 << 22,  // of each of modules, processes, heaps and notes
    INPUT_MOST_FRAMES = 1 << 16,  // in a stack, with inlined ones
    INPUT_MOST_LINES = 1 << 12,   // at one location
};

#define INPUT_MOST_AMOUNT 0x1p64 // bytes or blocks

// What to give in place of a file that is no profile.
#define INPUT_KINDS \
    "a .heaptap recording, a pprof file, a jemalloc or gperftools dump, or folded stacks"

// Reads a file or a pipe once, in order, and gunzips it if it is gzipped.
struct input {
    const char *name; // for messages
    gzFile file;
    bool is_damaged; // the bytes ended because the gzip stream is cut or corrupt
    bool is_in_use;  // a session was writing to the file when it was opened
    uint64_t size;   // read from `file` so far
    // The first bytes, to recognise the format by. input_read() returns them too.
    uint8_t start[64];
    size_t start_size, start_taken;
};

// The descriptor stays the caller's. After a failure there is nothing to close.
int input_open(struct input *input, int fd, const char *name, struct error *error);
void input_close(struct input *input);

// Returns how many bytes it read, fewer than `size` only at the end, or a negative errno.
ssize_t input_read(struct input *input, void *bytes, size_t size, struct error *error);

// Says that the input is no profile at all.
int input_refuse(const struct input *input, struct error *error);

// The likely load bias of a module that is known only by one of its mappings.
uint64_t input_guess_bias(uint64_t start, uint64_t file_offset);

// Returns NULL if the message is malformed or would take too much memory.
void *input_decode(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size);
void input_free_decoded(void *message);
