// The heaps whose names mean something to heaptap itself.
#pragma once

#include <stdbool.h>

// Its blocks are those that a search for leaks judges, and an account counts as malloc's.
bool heap_is_mallocs(const char *name);

// It repeats the blocks of a Python process's other heaps, each once. It is a view for people, and
// outputs for programs have it only when it is asked for by name.
bool heap_is_total(const char *name);

// Its blocks are all in its process's total, if that has one.
bool heap_is_in_total(const char *name);

// What is known of a heap beyond its name, as "pandas's hash tables"; or NULL.
const char *heap_describe(const char *name);
