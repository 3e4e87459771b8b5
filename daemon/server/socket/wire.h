// Unix sockets, descriptors sent over them, and the framing of control messages (control.proto).
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <sys/types.h>

enum {
    CONTROL_MAGIC = 0x54435448, // "HTCT"
    CONTROL_VERSION = 2,
    MAX_CONTROL_MESSAGE = 128 << 10,
};

struct control_header {
    uint32_t magic;
    uint32_t size;
};

// These return a descriptor or a negative errno. A listener does not block.
int wire_connect(const char *path);
int wire_listen(const char *path, mode_t mode);

// Sends all the bytes in one call that never waits, with the descriptors that are not -1. Returns 0
// or a negative errno.
int wire_send(int socket, const void *bytes, size_t size, int file, int second);
int wire_send_message(int socket, const ProtobufCMessage *message, int file);

// Like recv(), but returns a negative errno. A descriptor that comes with the bytes is put in
// `file` if that is -1, and is otherwise closed.
ssize_t wire_receive(int socket, void *bytes, size_t size, int flags, int *file);
