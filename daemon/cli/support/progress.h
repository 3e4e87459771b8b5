// Shows what a slow step is doing, and for how long, on one line of standard error. Nothing shows
// for the first second, or if standard error is not a terminal.
#pragma once

// One step runs at a time. Write nothing to the terminal until it has ended.
void progress_begin(const char *verb, const char *path);

// Clears the line. It does nothing if no step is running.
void progress_end(void);
