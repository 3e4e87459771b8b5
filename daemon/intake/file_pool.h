// Open files that clients have in common, such as a root folder or the C library. Each takes one
// descriptor, however many processes use it. Any thread may call these.
#pragma once

// Takes a descriptor that was just opened, and returns the pool's for the same file. Returns
// -EMFILE if the file is new and there is no descriptor to spare. A negative `fd` is passed on.
int file_pool_add(int fd);

// Gives back what file_pool_add() returned, even if that was negative.
void file_pool_release(int fd);
