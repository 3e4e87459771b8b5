// Answers each line of its input, "ADDRESS SIZE BYTES" in hex, with one line in hex.
//
//     decode   The first instruction's length, where it branches to, and what it addresses relative
//              to rip. Each is 0 if there is none.
//     plan     For a function of that size, the offset at which a detour of it ends, or 0: with no
//              freedom, through padding, and also alone.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/detour.h"

static void decode(const struct function_code *code)
{
    struct instruction found;

    if (!instruction_decode(code->bytes, code->readable, &found)) {
        puts("0 0 0");
        return;
    }

    uint64_t end = code->address + found.length;
    printf("%x %" PRIx64 " %" PRIx64 "\n", found.length,
           flow_has_target(instruction_flow(&found)) ? end + (uint64_t)found.immediate : 0,
           found.relative_at ? end + (uint64_t)(int64_t)found.displacement : 0);
}

// The file is the second argument, and is laid out as it is in memory.
static bool read_file(const void *file, uint64_t address, uint8_t *bytes, size_t size)
{
    return file && fseek((FILE *)file, (long)address, SEEK_SET) == 0 &&
           fread(bytes, size, 1, (FILE *)file) == 1;
}

static unsigned end_of_plan(const struct function_code *code, unsigned freedom)
{
    struct detour detour;

    return detour_plan(code, freedom, &detour) == DETOUR_POSSIBLE ? detour.end : 0;
}

static void plan(const struct function_code *code)
{
    printf("%x %x %x\n", end_of_plan(code, 0), end_of_plan(code, DETOUR_THROUGH_PADDING),
           end_of_plan(code, DETOUR_THROUGH_PADDING | DETOUR_ALONE));
}

static unsigned digit(char letter)
{
    return (unsigned)(letter <= '9' ? letter - '0' : letter - 'a' + 10);
}

int main(int argc, char **argv)
{
    bool plans = argc > 1 && strcmp(argv[1], "plan") == 0;
    FILE *file = argc > 2 ? fopen(argv[2], "r") : NULL;
    char *line = NULL;
    size_t capacity = 0;

    while (getline(&line, &capacity, stdin) > 0) {
        char *next;
        struct function_code code = {strtoull(line, &next, 16), (uint8_t *)line,
                                     .kept = 1 << RDI | 1 << RSI, read_file, file};

        code.size = strtoull(next, &next, 16);
        for (next++; next[0] > ' '; next += 2)
            line[code.readable++] = (char)(digit(next[0]) << 4 | digit(next[1]));
        (plans ? plan : decode)(&code);
    }
    free(line);
    return 0;
}
