// Pointers that a process has left with the kernel, and may have no other copy of.
#pragma once

#include "daemon/leaks/in_transit.h"
#include "daemon/leaks/scan.h"

// A descriptor whose file may hold pointers.
struct holder {
    enum { HOLDER_EPOLL, HOLDER_RING, HOLDER_PIPE, HOLDER_SOCKET } kind;
    int descriptor;
};

struct holders {
    ARRAY(struct holder) list; // by descriptor
    size_t descriptor_count;   // of any kind
};

struct kernel_roots {
    struct holders holders;
    bool is_current; // they were listed during the stop
    word_list of_epoll, of_timers, in_transit;
};

// These come before the stop, during it and after it. To list the holders takes time in proportion
// to all descriptors, so with many that is kept out of the stop. The last two cast doubt on the
// scan if there are pointers that they could not see.
void kernel_roots_prepare(struct kernel_roots *roots, pid_t pid);
void kernel_roots_read(struct kernel_roots *roots, struct scan *scan);
void kernel_roots_check(const struct kernel_roots *roots, struct scan *scan);

void kernel_roots_free(struct kernel_roots *roots);
