#include "daemon/fleet/http/scope.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/options.h"

// If the path begins with `key`, moves it past the next segment and returns that, decoded.
static char *take_segment(const char **path, const char *key)
{
    if (strncmp(*path, key, strlen(key)) != 0)
        return NULL;

    const char *start = *path + strlen(key);
    *path = strchrnul(start, '/');
    char *encoded = memory_format("%.*s", (int)(*path - start), start);
    for (char *tilde = encoded; (tilde = strchr(tilde, '~'));)
        *tilde = '%';

    char *decoded = evhttp_uridecode(encoded, false, NULL);
    free(encoded);
    return decoded;
}

int scope_parse(struct scope *scope, const char *path, const char **rest, struct error *error)
{
    char *pid = take_segment(&path, "/pid/");
    uint64_t number = 0;
    int result = 0;

    if (pid && (option_count(&number, pid, error) < 0 || number > INT32_MAX))
        result = error_set(error, EINVAL, "'%.40s' is not a pid; for a name, use /name/", pid);
    free(pid);

    scope->pid = (uint32_t)number;
    scope->name = take_segment(&path, "/name/");
    scope->heap = take_segment(&path, "/heap/");
    *rest = path;
    return result;
}

void scope_free(struct scope *scope)
{
    free(scope->name);
    free(scope->heap);
}

static void write_segment(FILE *stream, const char *key, const char *text)
{
    fputs(key, stream);
    for (const char *next = text; *next; next++) {
        // A client would resolve the segments . and .. by itself.
        if (isalnum((unsigned char)*next) || strchr(next == text ? "-_" : "-_.", *next))
            fputc(*next, stream);
        else
            fprintf(stream, "~%02X", (unsigned char)*next);
    }
}

void scope_write(FILE *stream, const struct scope *scope)
{
    if (scope->pid)
        fprintf(stream, "/pid/%u", scope->pid);
    if (scope->name)
        write_segment(stream, "/name/", scope->name);
    if (scope->heap)
        write_segment(stream, "/heap/", scope->heap);
}

static uint64_t hash_segment(const char *text)
{
    return text ? hash_bytes(text, strlen(text) + 1) : 0;
}

uint64_t scope_hash(const struct scope *scope)
{
    return hash_pair(hash_pair(scope->pid, hash_segment(scope->name)), hash_segment(scope->heap));
}

bool scope_has_match(const struct scope *scope, const struct profile *profile)
{
    for (uint32_t heap = 0; heap < profile->heaps.count; heap++)
        if (scope_has_heap(scope, profile, heap))
            return true;
    return !scope->pid && !scope->name && !scope->heap;
}

bool scope_has_process(const struct scope *scope, const struct profile *profile, uint32_t process)
{
    const struct profile_process *entry = &profile->processes.items[process];

    return (!scope->pid || scope->pid == entry->pid) &&
           (!scope->name || strcmp(scope->name, profile_text(profile, entry->name)) == 0);
}

bool scope_has_heap(const struct scope *scope, const struct profile *profile, uint32_t heap)
{
    const struct profile_heap *entry = &profile->heaps.items[heap];
    const char *name = profile_text(profile, entry->name);

    return scope_has_process(scope, profile, entry->process) &&
           (scope->heap ? strcmp(scope->heap, name) == 0 : !heap_is_total(name));
}
