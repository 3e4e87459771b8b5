// What can happen to sampled blocks besides being freed one by one, and the rest of what a program
// can tell its session. With no session these do nothing.
#pragma once

#include <heaptap/heaptap.h>

void amendments_retag(uint32_t heap, uint64_t id, heaptap_tag tag);
void amendments_move(uint32_t heap, uint64_t from, uint64_t to);
void amendments_free_range(uint32_t heap, uint64_t first, uint64_t last);
int amendments_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data);

bool amendments_snapshot(const char *name);
