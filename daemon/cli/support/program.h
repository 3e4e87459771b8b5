// The program that `record`, `exec` and `top` run: finding it, and starting it with the shim.
#pragma once

#include "daemon/attach/custom_allocators.h"
#include "daemon/base/options.h"
#include "daemon/server/launch.h"

// Exit statuses, as env(1) has them.
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct preloads {
    bool has_python;
    bool has_ucx;
    struct custom_allocators allocators;
};

extern const struct option_spec PRELOAD_OPTIONS[]; // their target is a `struct preloads`

// Adds the malloc shim, and the adapters that the options ask for, to this process's environment.
// They are found from the running executable, in the build tree or under any prefix.
int program_preload(const struct preloads *preloads, struct error *error);

// Where the malloc shim and the Python adapter's folder are, or NULL. The caller frees them.
char *program_find_shim(void);
char *program_find_python_folder(void);

// Replaces this process. If that fails, it returns EXIT_CANNOT_RUN or EXIT_NOT_FOUND.
int program_execute(char **argv, struct error *error);

// Starts it as a profiled child, with this process's signal mask and handling as they were, and
// sets the launch's socket, command, signals and witness; its settings must be there already.
// Returns 0 or an exit status. From then on a full disk or a closed pipe is an error to report, and
// raises no signal that could end us.
int program_start(struct launch_options *launch, const struct preloads *preloads, char **argv,
                  struct error *error);

// As witness_start(), with the program that came with this heaptap.
struct witness program_start_witness(const char *socket_path);

// Profiles it to its end, and removes the socket. If it cannot be profiled, this says why, waits
// for it and returns false.
bool program_serve(struct launch_options *launch, const char *name, struct launch_result *result);

// The exit status that stands for a status from wait(), as a shell gives it.
int program_exit_status(int wait_status);
