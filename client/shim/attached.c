// What the shim does when the command's stub calls it in a running process. The stub may have just
// loaded it, or it may be there from an earlier session or from the program's start.
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "client/api/start_up.h"
#include "client/api/watched_calls.h"
#include "client/hooks/hooks.h"
#include "client/loader/libc.h"
#include "client/loader/preload.h"
#include "client/malloc/mmap.h"
#include "client/malloc/shim.h"
#include "client/session/sandbox.h"

HIDDEN attach_entry attached_step;

static_assert(ATTACH_VERSION == 1 && NOTE_ATTACH == 3, "as in the note");
__asm__(".pushsection .note.heaptap, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 12, 3\n"
        ".asciz \"" OWN_NOTE_NAME "\"\n"
        ".long 1\n"
        ".long attached_step - .\n"
        ".long hook_words - .\n"
        ".popsection");

static const char *explain(enum hook_fault fault)
{
    if (fault == HOOK_FAULT_UNWRITABLE)
        return "it has no memory to spare, or a policy such as MemoryDenyWriteExecute keeps it "
               "from "
               "changing its own code; start it under 'heaptap record'";
    return fault == HOOK_FAULT_IMMOVABLE ? "its allocator's code changed while we attached" : NULL;
}

static const char *start(const struct attach_request *request)
{
    libc_rename_module(&next, "libheaptap-malloc.so");
    if (preload_prepare())
        return "a sanitizer has taken the place of its malloc, or its glibc is too old";
    sandbox_learn(request->forbidden_calls); // first, since starting makes a call
    sandbox_start();

    // Within the allocator, one entry point may call another.
    next = (struct next_functions){
        .may_nest = 1, .is_attached = true, .is_known = true, .is_usable = true};
    module_find((void *)request->allocator, &allocator_module);

    const struct core *core = core_primary();
    if (core != &own_core) {
        module_note_start_up(false);
        shim_heap = core_has(settle) ? core->register_heap(core->create("libc.malloc"), false) : 0;
        return NULL;
    }

    shim_become_core();
    watched_calls_redirect();
    presence_stay_unlisted();
    start_up_core(0, false);
    return NULL;
}

static const char *add_python(int file, const char *name)
{
    static const char *(*attach)(void);
    void *module = attach ? NULL : libc_load_file(file, name);

    if (module)
        attach = dlsym(module, ATTACH_PYTHON_ENTRY);
    return attach ? attach() : dlerror();
}

static const char *prepare(const struct attach_request *request, const int *files)
{
    const char *failure = next.is_known ? NULL : start(request);

    if (failure)
        return failure;
    if (!next.is_usable || !shim_heap)
        return "the libheaptap that it has loaded cannot take more heaps";

    // An earlier session's end takes the hooks out, and must not come after they are prepared.
    core_primary()->join_at(NULL, NULL);
    sandbox_learn(request->forbidden_calls);
    if (shim_can_serve_hooks())
        mmap_redirect();
    for (uint32_t i = 0; i < request->file_count && !failure; i++)
        if (request->files[i].kind == ATTACH_FILE_PYTHON)
            failure = add_python(files[i], request->files[i].name);
    return failure ? failure : explain(hooks_prepare(&request->hooks));
}

static const char *join(const struct attach_request *request)
{
    int result = core_primary()->join_at(request->socket, &request->session);

    if (result == -EBUSY)
        return "another session has taken it in meanwhile";
    return result < 0 ? "it could not reach the session's socket, or the session has ended"
                      : explain(hooks_install());
}

const char *attached_step(enum attach_step step, const struct attach_request *request,
                          const int *files)
{
    if (step == ATTACH_JOIN)
        return join(request);

    // What the loader allocates for us is not the program's.
    this_thread.forwarding++;
    const char *failure = prepare(request, files);
    this_thread.forwarding--;
    if (!failure)
        dlerror(), dlerror(); // the first may keep a message, which the second frees
    return failure;
}
