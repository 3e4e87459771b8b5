// A program with the heaps "first" and "second", for tests of the session and the recorder.
#pragma once

#include "client/api/start_up.h"
#include "client/session/heaps.h"
#include "client/session/recorder.h"
#include "client/session/session.h"
#include "test/unit/client/mock_daemon.h"
#include "test/unit/model.h"

enum { FIRST = 1, SECOND };

static inline void start_program(void)
{
    mock_daemon_start();
    heaps_add_builtin(FIRST, "first", false);
    heaps_add_builtin(SECOND, "second", false);
    heaps_add_builtin(HEAP_MMAP, "mmap", true);
    start_up_core(0, false);
}

static inline void join(const char *heap, uint64_t interval)
{
    mock_daemon_invite(heap, interval);
    session_refresh();
}

static __attribute__((noinline)) void record(uint32_t heap, uint64_t id, uint64_t size,
                                             struct verdict verdict)
{
    if (verdict.is_sampled)
        recorder_allocate(heap, id, size, verdict, ORIGIN(__builtin_return_address(0)), NULL);
    KEEP_FRAME();
}

static inline void allocate(uint32_t heap, uint64_t id, uint64_t size)
{
    record(heap, id, size, recorder_judge(heap, size));
}

// The next record of a type, which there must be.
#define NEXT(name, type) (*(const struct name *)expect_record(type))

static inline const void *expect_record(enum record_type type)
{
    const void *found = mock_daemon_read(type);

    expect(found);
    return found;
}
