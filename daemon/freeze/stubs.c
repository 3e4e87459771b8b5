#include "daemon/freeze/stubs.h"

#include <string.h>
#include <sys/ptrace.h>

#include "daemon/attach/gates/slack.h"

struct code {
    const uint8_t *bytes;
    size_t size;
};

static bool write_code(const void *context, uint64_t address, uint8_t *bytes)
{
    const struct code *code = context;

    (void)address;
    memcpy(bytes, code->bytes, code->size);
    return true;
}

// After an exec, the image may still reach the old program's memory, if anyone else uses that.
static bool is_seen_by(pid_t thread, uint64_t address, const uint8_t *code)
{
    long word = ptrace(PTRACE_PEEKTEXT, thread, address, 0);

    return memcmp(&word, code, sizeof word) == 0;
}

uint64_t stubs_place(const struct image *image, pid_t thread, const uint8_t *code,
                     const uint8_t *end)
{
    struct code whole = {code, (uintptr_t)end - (uintptr_t)code};
    slack_list slack = {0};

    slack_find(image, &slack);
    uint64_t stub = slack_place_code(&slack, whole.size, write_code, &whole);
    if (!stub || !slack_write(&slack, image->memory) || !is_seen_by(thread, stub, code))
        stub = 0;
    array_free(&slack);
    return stub;
}
