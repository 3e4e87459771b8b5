// The client's use of Unix sockets. Descriptors are close-on-exec, and nothing raises SIGPIPE.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The program may close any descriptor, and then use its number for something else. So a socket is
// moved at once to a high number, out of the way, and is checked to be ours before each use.
struct own_socket {
    int fd; // -1 if there is none
    uint64_t device, inode;
};

// These return 0 or a negative errno.
int socket_connect(struct own_socket *socket, const char *path, uint64_t timeout);

// For one that will stay open. An attached process's has not been moved far until then.
void socket_keep(struct own_socket *socket);

// Sends all or nothing, and never waits.
int socket_send(const struct own_socket *socket, const void *bytes, size_t size);

// Waits until there is a message, or the peer has closed the socket.
int socket_wait(const struct own_socket *socket, uint64_t timeout);

// Receives a message of exactly `size` bytes, and the one or two descriptors that come with it.
// -EPIPE means that the peer closed the socket instead.
int socket_receive(const struct own_socket *socket, void *bytes, size_t size, int files[2],
                   uint64_t timeout);

void socket_close(struct own_socket *socket);
