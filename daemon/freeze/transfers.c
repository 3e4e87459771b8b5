#include "daemon/freeze/transfers.h"

#ifdef __x86_64__

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "daemon/freeze/borrowed.h"
#include "daemon/freeze/stubs.h"
#include "daemon/process/status.h"

enum { RED_ZONE = 128, SYSCALL_LENGTH = 2, MOST_PIECES = 64 };

struct piece {
    uint64_t address, size;
};

// What the stub pops, and the pieces that are left for a writev().
struct transfer_frame {
    uint64_t moved, rsi, rdx, rip, rsp;
    struct piece rest[MOST_PIECES];
};

extern const uint8_t transfer_stub_code[], transfer_stub_end[];

static bool is_stream_socket(const char *path)
{
    char protocol[16] = "";

    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strncmp(protocol, "TCP", 3) == 0 || strcmp(protocol, "UNIX-STREAM") == 0;
}

static bool is_terminal(unsigned major)
{
    return major == 4 || major == 5 || (major >= 136 && major <= 143);
}

static bool blocks(pid_t thread, int descriptor)
{
    char *text = status_read(AT_FDCWD, "/proc/%d/fdinfo/%d", thread, descriptor);
    bool is_blocking = *text && !(strtoul(status_value(text, "flags"), NULL, 8) & O_NONBLOCK);

    free(text);
    return is_blocking;
}

// Whether only a signal, an error or the end of the stream could have made the call stop early.
static bool moves_all(pid_t thread, const struct user_regs_struct *call)
{
    enum { MEMORY_DEVICES = 1, KERNEL_LOG = 11 }; // the first has /dev/zero and /dev/urandom
    char path[48];
    struct statx file;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, (int)call->rdi);
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) < 0 ||
        !blocks(thread, (int)call->rdi))
        return false;

    unsigned major = S_ISCHR(file.stx_mode) ? file.stx_rdev_major : 0;
    bool is_endless = major == MEMORY_DEVICES && file.stx_rdev_minor != KERNEL_LOG;
    if (call->orig_rax == SYS_read)
        return is_endless;
    if (call->orig_rax == SYS_recvfrom)
        return call->r10 == MSG_WAITALL && is_stream_socket(path);
    if (call->orig_rax == SYS_sendto)
        return !(call->r10 & ~(uint64_t)(MSG_NOSIGNAL | MSG_MORE));
    return S_ISFIFO(file.stx_mode) || S_ISSOCK(file.stx_mode) || is_terminal(major) || is_endless;
}

// Returns how many pieces are left.
static size_t find_rest(const struct image *image, const struct user_regs_struct *call,
                        struct piece rest[MOST_PIECES])
{
    uint64_t number = call->orig_rax, moved = call->rax;
    size_t count = 0, left = 0;

    if (number == SYS_read || number == SYS_write || number == SYS_sendto || number == SYS_recvfrom)
        rest[count++] = (struct piece){call->rsi, call->rdx};
    else if (number == SYS_writev && call->rdx <= MOST_PIECES &&
             image_read(image, call->rsi, rest, call->rdx * sizeof *rest))
        count = call->rdx;

    for (const struct piece *piece = rest; piece < rest + count; piece++) {
        uint64_t done = moved < piece->size ? moved : piece->size;
        moved -= done;
        if (done < piece->size)
            rest[left++] = (struct piece){piece->address + done, piece->size - done};
    }
    return left;
}

// Unlike /proc/PID/mem, it will not write to a guard page.
static bool push(pid_t thread, uint64_t address, void *bytes, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the other process's
    struct iovec own = {bytes, size}, its = {(void *)address, size};

    return process_vm_writev(thread, &own, 1, &its, 1, 0) == (ssize_t)size;
}

void transfers_finish(const struct image *image, pid_t thread)
{
    struct user_regs_struct call;

    if (ptrace(PTRACE_GETREGS, thread, 0, &call) < 0 || (long)call.rax <= 0)
        return;
    struct transfer_frame frame = {call.rax, call.rsi, call.rdx, call.rip, call.rsp};
    size_t pieces = find_rest(image, &call, frame.rest);
    if (!pieces || !moves_all(thread, &call) || borrowed_dispatches_own_calls(thread))
        return;

    // Code that makes its own calls may run on a stack with no room to spare, as Go's does.
    uint64_t stub = stubs_place(image, thread, transfer_stub_code, transfer_stub_end);
    if (!stub ||
        (image_module_at(image, call.rip) != image->glibc && call.rip != stub + SYSCALL_LENGTH))
        return;

    size_t size = offsetof(struct transfer_frame, rest) + pieces * sizeof *frame.rest;
    bool is_vector = call.orig_rax == SYS_writev;
    call.rsp -= RED_ZONE + size;
    call.rsi = is_vector ? call.rsp + offsetof(struct transfer_frame, rest) : frame.rest->address;
    call.rdx = is_vector ? pieces : frame.rest->size;
    call.rax = call.orig_rax;
    call.orig_rax = UINT64_MAX;
    call.rip = stub;
    if (push(thread, call.rsp, &frame, size))
        ptrace(PTRACE_SETREGS, thread, 0, &call);
}

#else

void transfers_finish(const struct image *image, pid_t thread)
{
    (void)image, (void)thread;
}

#endif
