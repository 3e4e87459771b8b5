#include "daemon/server/fleet/memory_stream.h"

#include <unistd.h>

#include "daemon/base/error.h"

__attribute__((noreturn)) static void give_up(void)
{
    error_print("out of memory");
    _exit(1);
}

FILE *memory_stream_open(struct memory_stream *memory)
{
    *memory = (struct memory_stream){0};
    memory->stream = open_memstream(&memory->bytes, &memory->size);
    if (!memory->stream)
        give_up();
    return memory->stream;
}

void memory_stream_close(struct memory_stream *memory)
{
    if (memory->stream && fclose(memory->stream) != 0)
        give_up();
    memory->stream = NULL;
}
