// Attaches to the processes of -p that need it, and tells the user how that goes.
#pragma once

#include "daemon/attach/steps/attacher.h"
#include "daemon/cli/support/program.h"
#include "daemon/cli/support/remote.h"

struct loss {
    pid_t pid; // of a process that is left out, or 0
    char *text;
};

struct attaching {
    const struct remote *remote;
    const char *session;
    char *shim, *python_folder;
    struct attacher attacher;
    ARRAY(uint32_t) pids;      // for the settings
    ARRAY(struct loss) losses; // for the profile
    int reports;               // from the attacher, or -1
};

#define NOT_ATTACHING ((struct attaching){.attacher.daemon = -1, .reports = -1})

// Exits with the reason if an adapter was asked for that these targets cannot be given.
void attaching_check_options(const struct command *command, const struct settings *settings,
                             const struct preloads *preloads);

// Checks each process, writing to none, and adds those to be attached to the finished settings. It
// fails if a process that the user named cannot be profiled. Call attaching_end() either way.
int attaching_plan(struct attaching *attaching, const struct remote *remote,
                   struct settings *settings, const struct preloads *preloads, struct error *error);

// For the session that has started with those settings. When it returns, each process's next
// allocation will count. If it fails, the caller should end the session.
int attaching_begin(struct attaching *attaching, const char *session, struct error *error);

// The two together, for a session that ends when this process does.
int attaching_start_tied(struct attaching *attaching, const struct remote *remote,
                         struct settings *settings, const struct preloads *preloads,
                         struct tied_session *session, struct error *error);

// If the session `has_ended`, it waits until the gates that are left have been taken out.
void attaching_end(struct attaching *attaching, bool has_ended);
