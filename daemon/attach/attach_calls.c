#include "daemon/attach/attach_calls.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/seccomp.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

#define CALL(name) #name, SYS_##name, 0
#define IS(value) (CONSTANT_ARGUMENT | (value))
#define MAPPING(protection, flags) [2] = IS(protection), [3] = IS(flags)

enum {
    EXECUTABLE = PROT_READ | PROT_EXEC,
    WRITABLE = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    LIBRARY = MAP_PRIVATE | MAP_DENYWRITE,
};

const struct call_form LOADING_FORMS[] = {
    // The stub
    {CALL(rt_sigprocmask)},
    {CALL(mmap), {MAPPING(WRITABLE, ANONYMOUS)}},
    {CALL(munmap)},
    {CALL(gettid)},
    {CALL(socket), {IS(AF_UNIX), IS(SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(0)}},
    {CALL(connect)},
    {CALL(ppoll)},
    {CALL(recvmsg)},
    {CALL(sendto)},
    {CALL(close)},

    // dlopen. Which of the two stats it makes depends on glibc's version.
    {CALL(openat), {[2] = IS(O_RDONLY | O_CLOEXEC)}},
    {CALL(read)},
    {CALL(pread64)},
    {CALL(fstat)},
    {CALL(newfstatat)},
    {CALL(getcwd)},
    {CALL(mmap), {MAPPING(PROT_READ, MAP_PRIVATE)}},
    {CALL(mmap), {MAPPING(PROT_READ, LIBRARY)}},
    {CALL(mmap), {MAPPING(EXECUTABLE, LIBRARY)}},
    {CALL(mmap), {MAPPING(PROT_READ, LIBRARY | MAP_FIXED)}},
    {CALL(mmap), {MAPPING(EXECUTABLE, LIBRARY | MAP_FIXED)}},
    {CALL(mmap), {MAPPING(WRITABLE, LIBRARY | MAP_FIXED)}},
    {CALL(mmap), {MAPPING(WRITABLE, ANONYMOUS | MAP_FIXED)}},
    {CALL(mprotect), {[2] = IS(PROT_NONE)}},
    {CALL(mprotect), {[2] = IS(PROT_READ)}},
    {CALL(futex), {[1] = IS(FUTEX_WAIT_PRIVATE)}},
    {CALL(futex), {[1] = IS(FUTEX_WAKE_PRIVATE)}},

    // malloc, as dlopen calls it
    {CALL(brk)},
    {CALL(mmap), {MAPPING(PROT_NONE, ANONYMOUS | MAP_NORESERVE)}},
    {CALL(mprotect), {[2] = IS(WRITABLE)}},
};

const unsigned LOADING_FORM_COUNT = COUNT_OF(LOADING_FORMS);
static_assert(COUNT_OF(LOADING_FORMS) <= MOST_CALL_FORMS, "a set has room");

void attach_calls_try_filter(struct forbidden_calls *forbidden, const struct sock_filter *program,
                             size_t length)
{
    forbidden->client |= seccomp_find_forbidden(program, length);
    for (unsigned i = 0; i < LOADING_FORM_COUNT; i++)
        forbidden->loading |= (call_set)!seccomp_allows(program, length, &LOADING_FORMS[i]) << i;
}

struct forbidden_calls attach_calls_missed(struct forbidden_calls forbidden)
{
    unsigned needs = NEEDED_TO_JOIN | NEEDED_TO_UNWIND | NEEDED_TO_BLOCK_SIGNALS |
                     NEEDED_FOR_CLOCK | NEEDED_TO_LOAD | NEEDED_TO_HOOK;

    if (forbidden.client & calls_needed(NEEDED_TO_UNPROTECT_CODE) &&
        forbidden.client & calls_needed(NEEDED_TO_WRITE_THROUGH_PROC))
        needs |= NEEDED_TO_UNPROTECT_CODE | NEEDED_TO_WRITE_THROUGH_PROC;
    forbidden.client &= calls_needed(needs);
    return forbidden;
}

struct names {
    const char *items[2 * MOST_CALL_FORMS];
    unsigned count;
};

static void add_names(struct names *names, const struct call_form *forms, unsigned count,
                      call_set set)
{
    for (unsigned i = 0; i < count; i++) {
        bool is_new = set >> i & 1;
        for (unsigned j = 0; is_new && j < names->count; j++)
            is_new = strcmp(names->items[j], forms[i].name) != 0;
        if (is_new)
            names->items[names->count++] = forms[i].name;
    }
}

char *attach_calls_list(struct forbidden_calls calls)
{
    enum { MOST_NAMED = 4 };
    char *text = memory_copy_text("");
    struct names names = {0};

    add_names(&names, CALL_FORMS, CALL_FORM_COUNT, calls.client);
    add_names(&names, LOADING_FORMS, LOADING_FORM_COUNT, calls.loading);
    for (unsigned i = 0; i < names.count && i < MOST_NAMED; i++)
        phrase_add(&text, ", ", "%s", names.items[i]);
    if (names.count > MOST_NAMED)
        phrase_add(&text, " and ", "%u more", names.count - MOST_NAMED);
    return text;
}
