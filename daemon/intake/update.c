#include "daemon/intake/update.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/error.h"
#include "daemon/base/memory.h"
#include "daemon/intake/file_pool.h"

void update_add_note(struct update *update, bool is_loss, const char *format, ...)
{
    struct error line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    *array_push(&update->notes) = (struct update_note){memory_copy_text(line.text), is_loss};
}

void update_set_scan(struct update *update, struct update_scan *scan)
{
    if (update->scan) {
        free(update->scan->doubt);
        array_free(&update->scan->roots);
        array_free(&update->scan->rows);
    }
    free(update->scan);
    update->scan = scan;
}

void update_clear(struct update *update)
{
    array_for_each (module, &update->modules) {
        free(module->path);
        for (int i = 0; i < MODULE_CANDIDATES; i++)
            file_pool_release(module->files[i]);
    }
    array_for_each (frame, &update->frames) {
        free(frame->symbol);
        free(frame->file);
    }
    array_for_each (tag, &update->tags)
        free(*tag);
    array_for_each (finding, &update->findings) {
        free(finding->text);
        array_free(&finding->stack);
        array_free(&finding->other_stack);
    }
    array_for_each (note, &update->notes)
        free(note->text);

    if (update->account_request)
        account_request_free(update->account_request);
    if (update->account)
        account_free(update->account);
    update_set_scan(update, NULL);
    free(update->account_request);
    free(update->account);
    free(update->name);
    free(update->command);
    client_root_release(update->root);
    array_free(&update->modules);
    array_free(&update->frames);
    array_free(&update->tags);
    array_free(&update->findings);
    array_free(&update->sites);
    array_free(&update->stacks);
    array_free(&update->totals);
    array_free(&update->groups);
    array_free(&update->heaps);
    array_free(&update->notes);
    *update = (struct update){0};
}
