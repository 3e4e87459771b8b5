// The table of an exact heap's figures by tag, laid out as UCX's, and the places it can be sent.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// `missed` is the number of blocks that the heap had no room to record.
void dump_write(FILE *stream, uint32_t heap, uint64_t missed);

// Whether it is "stdout", "stderr", "none" or "file:PATH".
bool dump_is_destination(const char *destination);

// A file that cannot be written gets a complaint, and standard error gets the table.
void dump_send(const char *destination, uint32_t heap, uint64_t missed);
