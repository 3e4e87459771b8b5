// The part of the profile that a URL's prefix picks: /pid/4211, /name/nginx, /heap/libc.malloc,
// several of those, or none for everything.
//
// Scrapers escape a % in a path that they were given, so ~ may stand for it: /heap/a~2Fb is "a/b".
#pragma once

#include <stdio.h>

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

struct scope {
    uint32_t pid; // or 0
    char *name;   // or NULL
    char *heap;   // or NULL
};

// Reads the prefix of `path`, and points `rest` after it. Free the scope after a failure too.
int scope_parse(struct scope *scope, const char *path, const char **rest, struct error *error);
void scope_free(struct scope *scope);

// The prefix has no character that HTML or JSON would need escaped.
void scope_write(FILE *stream, const struct scope *scope);

uint64_t scope_hash(const struct scope *scope);

// Whether it picks anything, or asks for everything.
bool scope_has_match(const struct scope *scope, const struct profile *profile);

bool scope_has_process(const struct scope *scope, const struct profile *profile, uint32_t process);
bool scope_has_heap(const struct scope *scope, const struct profile *profile, uint32_t heap);
