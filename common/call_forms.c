#include <assert.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "common/kernel.h"
#include "common/newer_constants.h"

#define CALL(name) #name, SYS_##name
#define IS(value) (CONSTANT_ARGUMENT | (value))
#define MAPPING(protection, flags) [2] = IS(protection), [3] = IS(flags)

enum {
    FOUND = NEEDED_TO_BE_FOUND,
    JOIN = NEEDED_TO_JOIN,
    UNWIND = NEEDED_TO_UNWIND,
    THREAD = NEEDED_FOR_CALLBACKS,
    PROC = NEEDED_TO_WRITE_THROUGH_PROC,
    EXECUTABLE = PROT_READ | PROT_EXEC,
    WRITABLE = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
};

// Those of the callbacks' thread are the C library's, and libunwind makes two of the others.
const struct call_form CALL_FORMS[] = {
    {CALL(socket), JOIN, {IS(AF_UNIX), IS(SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(0)}},
    {CALL(connect), JOIN},
    {CALL(sendto), JOIN},
    {CALL(recvmsg), JOIN},
    {CALL(ppoll), JOIN},
    {CALL(fcntl), 0, {[1] = IS(F_DUPFD_CLOEXEC)}},
    {CALL(fstat), FOUND | JOIN},
    {CALL(close), FOUND | JOIN | PROC},
    {CALL(getpid), FOUND | JOIN | THREAD},
    {CALL(prlimit64), FOUND, {IS(0), [2] = IS(0)}},
    {CALL(prlimit64), 0, {IS(0), [3] = IS(0)}},

    {CALL(geteuid), FOUND},
    {CALL(newfstatat), FOUND},
    {CALL(mkdirat), FOUND},
    {CALL(openat), FOUND | PROC},
    {CALL(fchmod), FOUND},
    {CALL(flock), FOUND},
    {CALL(write), FOUND},
    {CALL(getdents64), FOUND},
    {CALL(unlinkat), FOUND},
    {CALL(getrandom), FOUND | NEEDED_TO_LOAD},
    {CALL(faccessat), 0},

    {CALL(mmap), JOIN | UNWIND, {MAPPING(WRITABLE, ANONYMOUS)}},
    {CALL(mmap), FOUND | JOIN, {MAPPING(WRITABLE, ANONYMOUS | MAP_FIXED)}},
    {CALL(mmap), JOIN, {MAPPING(WRITABLE, MAP_SHARED)}},
    {CALL(mmap), FOUND | JOIN, {MAPPING(WRITABLE, MAP_SHARED | MAP_FIXED)}},
    {CALL(mmap), 0, {MAPPING(PROT_READ, MAP_SHARED)}},
    {CALL(munmap), 0},
    {CALL(mremap), 0, {[3] = IS(MREMAP_MAYMOVE)}},
    {CALL(mprotect), THREAD, {[2] = IS(WRITABLE)}},
    {CALL(mprotect), 0, {[2] = IS(PROT_READ)}},
    {CALL(madvise), THREAD, {[2] = IS(MADV_DONTNEED)}},
    {CALL(madvise), 0, {[2] = IS(MADV_DONTFORK)}},
    {CALL(madvise), 0, {[2] = IS(MADV_WIPEONFORK)}},

    {CALL(rt_sigprocmask), UNWIND | THREAD | NEEDED_TO_BLOCK_SIGNALS},
    {CALL(futex), UNWIND, {[1] = IS(FUTEX_CMP_REQUEUE_PRIVATE)}},
    {CALL(futex), 0, {[1] = IS(FUTEX_WAIT_PRIVATE)}},
    {CALL(futex), THREAD, {[1] = IS(FUTEX_WAKE_PRIVATE)}},
    {CALL(futex), THREAD, {[1] = IS(FUTEX_WAIT)}},
    {CALL(futex), THREAD, {[1] = IS(FUTEX_WAKE)}},
    {CALL(gettid), THREAD},
    {CALL(readlinkat), 0},
    {CALL(getcwd), 0},
    {CALL(prctl), 0, {IS(PR_GET_NAME)}},
    {CALL(clock_gettime), NEEDED_FOR_CLOCK, {IS(CLOCK_MONOTONIC)}},

    {CALL(prctl), 0, {IS(PR_SET_NAME)}},
    {CALL(mmap), THREAD | JOIN, {MAPPING(PROT_NONE, ANONYMOUS | MAP_STACK)}},
    {CALL(clone3), THREAD},
    {CALL(rseq), THREAD},
    {CALL(set_robust_list), THREAD},
    {CALL(rt_sigaction), THREAD},
    {CALL(tgkill), THREAD, {[2] = IS(0)}},
    {CALL(exit), THREAD},
    {CALL(restart_syscall), THREAD},

    {CALL(mmap), NEEDED_TO_HOOK, {MAPPING(EXECUTABLE, ANONYMOUS)}},
    {CALL(mprotect), NEEDED_TO_UNPROTECT_CODE, {[2] = IS(WRITABLE | EXECUTABLE)}},
    {CALL(mprotect), NEEDED_TO_UNPROTECT_CODE, {[2] = IS(EXECUTABLE)}},
    {CALL(pwrite64), PROC},
    {CALL(process_vm_readv), 0},
};

const unsigned CALL_FORM_COUNT = sizeof CALL_FORMS / sizeof *CALL_FORMS;
static_assert(sizeof CALL_FORMS / sizeof *CALL_FORMS <= MOST_CALL_FORMS, "a set has room");

call_set calls_needed(unsigned needs)
{
    call_set set = 0;

    for (unsigned i = 0; i < CALL_FORM_COUNT; i++)
        set |= (call_set)((CALL_FORMS[i].needs & needs) != 0) << i;
    return set;
}

call_set calls_matching(long number, const long arguments[4])
{
    call_set set = 0;

    for (unsigned i = 0; i < CALL_FORM_COUNT; i++) {
        const uint64_t *wanted = CALL_FORMS[i].arguments;
        bool fits = CALL_FORMS[i].number == number;
        for (int j = 0; fits && j < 4; j++)
            fits = !wanted[j] || wanted[j] == IS((uint64_t)arguments[j]);
        set |= (call_set)fits << i;
    }
    return set;
}
