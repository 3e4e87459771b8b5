// A stream that writes to memory. As elsewhere in the tools, running out of it is the end.
#pragma once

#include <stdio.h>

struct memory_stream {
    FILE *stream; // NULL once it is closed
    char *bytes;  // the caller's to free; they end with a NUL that `size` leaves out
    size_t size;
};

// The struct must not move until it is closed.
FILE *memory_stream_open(struct memory_stream *memory);

// It may be closed already, or zeroed.
void memory_stream_close(struct memory_stream *memory);
