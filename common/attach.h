// What the command and the shim say to each other when the shim is loaded into a running process.
// docs/attaching.md has the steps.
#pragma once

#include "common/hook.h"
#include "common/kernel.h"

#define OWN_NOTE_NAME "heaptap"
enum { NOTE_CORE = 1, NOTE_ADAPTER, NOTE_ATTACH };

// Both sides must have the same. A process keeps the shim that was first loaded into it.
enum { ATTACH_VERSION = 1 };

// A core's note leads to its size. A smaller one cannot take an attached shim's reports.
enum { ATTACHABLE_CORE_SIZE = 43 * 8 };

// The descriptor of the shim's note NOTE_ATTACH. Each distance is from its own field.
struct attach_note {
    uint32_t version;
    int32_t to_entry; // an attach_entry
    int32_t to_words; // its struct hook_words
};

// Every change that the shim has made to code, or is about to. Each may have been undone.
enum { MOST_HOOK_WORDS = 4 * MOST_HOOKS };
struct hook_words {
    uint64_t count;
    struct hook_word {
        struct code_word change;
        uint64_t is_padding; // so it is never undone
    } items[MOST_HOOK_WORDS];
};

// A library is loaded from a descriptor by a name that starts so. The loader goes by names, and no
// program spells one like this.
#define ATTACH_PATH_PREFIX "/proc/self/fd/./"

enum { MOST_ATTACH_FILES = 8, ATTACH_NAME_SIZE = 64 };

enum attach_file_kind {
    ATTACH_FILE_SHIM,
    ATTACH_FILE_PYTHON, // a module that defines ATTACH_PYTHON_ENTRY
};

// `const char *f(void)`: returns NULL, or why it failed. Any thread may call it, with or without
// the GIL, and with the loader's locks held.
#define ATTACH_PYTHON_ENTRY "heaptap_python_attach"

// It comes with a descriptor for each file. The shim's is first, unless that is loaded already.
struct attach_request {
    char shim_path[32]; // the stub writes this: the name by which it loads the shim
    call_set forbidden_calls;
    char socket[ATTACH_NAME_SIZE]; // the session's, in the abstract namespace, after an @
    struct session_id session;     // but for the daemon's start
    uint64_t allocator; // an address in its library, or 0 if that is glibc or there is none
    uint64_t file_count;
    struct attach_file {
        uint32_t kind;
        char name[ATTACH_NAME_SIZE];
    } files[MOST_ATTACH_FILES];
    struct hook_list hooks;
};

// The stub makes two calls on a stack of its own, with signals blocked. In the first it holds the
// loader's locks. Each returns NULL, or the cause of its failure, which the stub sends back.
enum attach_step { ATTACH_PREPARE, ATTACH_JOIN };
typedef const char *attach_entry(enum attach_step step, const struct attach_request *request,
                                 const int *files);
