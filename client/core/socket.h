// The client's use of Unix sockets. Descriptors are close-on-exec, and nothing raises SIGPIPE.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns a descriptor or a negative errno.
int socket_connect(const char *path, uint64_t patience);

// Sends all or nothing, and never waits. Returns 0 or a negative errno.
int socket_send(int fd, const void *bytes, size_t size);

// Receives a message of exactly `size` bytes and returns the descriptor that came with it, or -1.
int socket_receive_with_file(int fd, void *bytes, size_t size, uint64_t patience);

// A socket that stays open in a program that may close its number and use it for something else.
struct kept_socket {
    int fd; // -1 if there is none
    uint64_t device, inode;
};

// Moves `fd` to a high number, out of the program's way.
void socket_keep(struct kept_socket *kept, int fd);
bool socket_is_ours(const struct kept_socket *kept);
void socket_release(struct kept_socket *kept);
