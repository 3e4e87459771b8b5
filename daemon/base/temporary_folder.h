// A folder that lasts as long as its maker. The maker holds a lock on it, so if the maker is killed
// the next one can tell, and removes it.
#pragma once

#include <sys/types.h>

// `path` ends in XXXXXX, as for mkdtemp(). This user's abandoned folders of that pattern are
// removed first. Returns the descriptor that holds the lock, or a negative errno.
int temporary_folder_create(char *path, mode_t mode);

// Removes the folder and the files in it.
void temporary_folder_remove(const char *path);
