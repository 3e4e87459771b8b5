#include "client/loader/guard.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's names
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *, void (*)(void *), void *)
    __attribute__((weak));
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *, int) __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// A thread's descriptor is longer than this, and has the list's head within it.
enum { SEARCHED_WORDS = 128 };

uintptr_t guard_list_offset;

static void do_nothing(void *unused)
{
    (void)unused;
}

__attribute__((no_sanitize("address", "thread"))) void guard_start(void)
{
    void *const *descriptor = (void *const *)pthread_self();
    struct _pthread_cleanup_buffer probe;

    // Before glibc 2.34 there is no such list in a program without libpthread.
    if (!_pthread_cleanup_push)
        return;
    _pthread_cleanup_push(&probe, do_nothing, NULL);
    for (int i = 0; i < SEARCHED_WORDS; i++)
        if (descriptor[i] == &probe)
            guard_list_offset =
                (uintptr_t)&descriptor[i] - (uintptr_t)&this_thread.spare_guard_list;
    _pthread_cleanup_pop(&probe, false);
}
