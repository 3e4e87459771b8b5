#include "daemon/leaks/in_transit.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

// Calls of Linux 5.3 and 5.6, for headers older than them.
enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438 };

static void add_words(const uint8_t *bytes, ssize_t size, word_list *words)
{
    uint64_t word;

    for (ssize_t at = 0; at + (ssize_t)sizeof word <= size; at++) {
        memcpy(&word, bytes + at, sizeof word);
        if (word >= 4096 && !(word >> 48))
            *array_push(words) = word;
    }
}

static int count_waiting(int file)
{
    int size = 0;

    return ioctl(file, FIONREAD, &size) == 0 ? size : 0;
}

static bool copy_pipe(int file, int size, word_list *words)
{
    uint8_t *bytes = memory_zeroed((size_t)size, 1);
    int ends[2] = {-1, -1};
    ssize_t got = 0;

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        fcntl(ends[1], F_SETPIPE_SZ, fcntl(file, F_GETPIPE_SZ));
        tee(file, ends[1], (size_t)size, SPLICE_F_NONBLOCK);
    }
    for (ssize_t more; got < size && (more = read(ends[0], bytes + got, (size_t)(size - got))) > 0;)
        got += more;
    add_words(bytes, got, words);
    descriptor_close(ends[0]);
    descriptor_close(ends[1]);
    free(bytes);
    return got == size;
}

bool in_transit_read_pipe(pid_t thread, int descriptor, word_list *words)
{
    char name[24];

    snprintf(name, sizeof name, "fd/%d", descriptor);
    int file = process_open(thread, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    int size = count_waiting(file);
    bool is_whole = size < (int)sizeof(uint64_t) || copy_pipe(file, size, words);

    descriptor_close(file);
    return is_whole;
}

static int borrow_unix_socket(pid_t pid, int descriptor)
{
    char path[48], protocol[16] = "";

    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    int process = strncmp(protocol, "UNIX", 4) == 0 ? (int)syscall(PIDFD_OPEN, pid, 0) : -1;
    int file = process < 0 ? -1 : (int)syscall(PIDFD_GETFD, process, descriptor, 0);

    descriptor_close(process);
    return file;
}

bool in_transit_is_own_socket(pid_t pid, int descriptor)
{
    int file = borrow_unix_socket(pid, descriptor);
    struct ucred peer = {0};

    getsockopt(file, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    descriptor_close(file);
    return peer.pid == pid;
}

static int read_option(int file, int name)
{
    int value = -1;

    getsockopt(file, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

// A look would take away a pending error, or move the program's own offset for looking. Of
// datagrams it shows only the first.
static bool can_peek(int file)
{
    struct pollfd state = {file};

    poll(&state, 1, 0);
    return !(state.revents & POLLERR) && read_option(file, SO_TYPE) == SOCK_STREAM &&
           read_option(file, SO_PEEK_OFF) < 0;
}

bool in_transit_read_socket(pid_t pid, int descriptor, word_list *words)
{
    int file = borrow_unix_socket(pid, descriptor), size = count_waiting(file);
    bool is_whole = size < (int)sizeof(uint64_t);

    if (!is_whole && can_peek(file)) {
        uint8_t *bytes = memory_zeroed((size_t)size, 1);
        ssize_t got = recv(file, bytes, (size_t)size, MSG_PEEK | MSG_DONTWAIT);
        add_words(bytes, got, words);
        is_whole = got == size;
        free(bytes);
    }
    descriptor_close(file);
    return is_whole;
}
