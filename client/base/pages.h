// The client's memory. It keeps a list of its mappings, from which the daemon tells how much of the
// process's RSS is ours.
#pragma once

#include "client/base/system.h"
#include "common/ring.h"

// Zeroed private memory, or NULL.
void *pages_map(size_t size);

// Whether so much could be mapped, as under a limit on addresses it may not.
bool pages_have_room(size_t size);

// A page that can be executed and not written, at `hint` if that is free and not NULL; or NULL.
void *pages_map_code(uintptr_t hint);

// Returns the new address, or NULL with the old mapping intact.
void *pages_resize(void *pages, size_t old_size, size_t size);

// Shares a file's bytes, in place of what is at `address` unless that is NULL. NULL on failure.
void *pages_share(void *address, size_t size, int fd, uint64_t offset);
const void *pages_share_read_only(size_t size, int fd);

// Puts zeroed private memory in place of a mapping, with no moment in which it is missing.
bool pages_replace(void *pages, size_t size);

// Gives the memory back and keeps the addresses, which then read as zero.
void pages_discard(void *pages, size_t size);

void pages_unmap(const void *pages, size_t size);

// Adds memory that the loader has mapped for us to the list.
void pages_adopt(uintptr_t start, size_t size);

// Copies the list to `shared`, and keeps it current there. NULL stops that.
void pages_publish(struct own_mappings *shared);
