#include "daemon/fleet/http/cursors.h"

#include "daemon/base/memory.h"

struct cursor *cursors_find(cursor_list *cursors, const struct scope *scope)
{
    uint64_t hash = scope_hash(scope);

    array_for_each (known, cursors)
        if (scope_hash(&known->scope) == hash)
            return known;

    struct cursor *cursor = array_push(cursors);
    cursor->scope = (struct scope){scope->pid, scope->name ? memory_copy_text(scope->name) : NULL,
                                   scope->heap ? memory_copy_text(scope->heap) : NULL};
    return cursor;
}

static void free_cursor(struct cursor *cursor)
{
    scope_free(&cursor->scope);
    delta_base_free(&cursor->base);
}

void cursors_prune(cursor_list *cursors, const struct profile *profile)
{
    size_t left = 0;

    array_for_each (cursor, cursors) {
        if (scope_has_match(&cursor->scope, profile))
            cursors->items[left++] = *cursor;
        else
            free_cursor(cursor);
    }
    cursors->count = left;
}

void cursors_free(cursor_list *cursors)
{
    array_for_each (cursor, cursors)
        free_cursor(cursor);
    array_free(cursors);
}
