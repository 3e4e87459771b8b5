#include "daemon/cli/support/program.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/attach/custom_launch.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/signal_relay.h"

// A session takes these for itself, and for the first process and its files.
enum { LEAST_DESCRIPTORS = 20 };

static char *find_library(const char *name, const char *place_in_build, const char *place_installed)
{
    const char *const places[] = {place_in_build, place_installed};
    char *self = realpath("/proc/self/exe", NULL);
    char *library = NULL;

    for (size_t i = 0; self && !library && i < COUNT_OF(places); i++) {
        char *guess =
            memory_format("%.*s%s/%s", (int)(basename(self) - self), self, places[i], name);
        library = realpath(guess, NULL);
        free(guess);
    }
    free(self);
    return library;
}

// Puts `first` at the head of a list in the environment, and drops entries whose file has the name
// `dropped`, which may be NULL.
static void put_first(const char *variable, const char *separators, const char *first,
                      const char *dropped)
{
    char *value = memory_copy_text(first);

    for (const char *next = getenv(variable); next && *next;) {
        size_t length = strcspn(next, separators);
        char *entry = memory_format("%.*s", (int)length, next);
        if (!dropped || (length > 0 && strcmp(basename(entry), dropped) != 0)) {
            char *longer = memory_format("%s:%s", value, entry);
            free(value);
            value = longer;
        }
        free(entry);
        next += length + (next[length] != '\0');
    }
    setenv(variable, value, 1);
    free(value);
}

static int preload(const char *name, const char *place_in_build, struct error *error)
{
    char *library = find_library(name, place_in_build, HEAPTAP_BINDIR_TO_LIBDIR);
    int result = 0;

    if (!library)
        return error_set(error, ENOENT,
                         "cannot find %s in " HEAPTAP_BINDIR_TO_LIBDIR
                         " from heaptap's folder; install heaptap with its malloc shim",
                         name);

    // Ours goes first, so that it forwards to an allocator that is preloaded too. Another
    // installation's copy would count each block again.
    if (strpbrk(library, ":;")) {
        result = error_set(error, EINVAL,
                           "the loader cannot preload %s, as its path has a colon or a semicolon; "
                           "move heaptap",
                           library);
    } else if (strchr(library, ' ')) {
        // A space ends an entry of LD_PRELOAD, but not one of the search path.
        *strrchr(library, '/') = '\0';
        put_first("LD_LIBRARY_PATH", ":", library, NULL);
        put_first("LD_PRELOAD", ": ", name, name);
    } else {
        put_first("LD_PRELOAD", ": ", library, name);
    }
    free(library);
    return result;
}

char *program_find_shim(void)
{
    return find_library("libheaptap-malloc.so", "../client", HEAPTAP_BINDIR_TO_LIBDIR);
}

char *program_find_python_folder(void)
{
    char *file = find_library("sitecustomize.py", "../client/python",
                              HEAPTAP_BINDIR_TO_LIBDIR "/heaptap/python");

    if (file)
        *strrchr(file, '/') = '\0';
    return file;
}

// Python runs the first sitecustomize on its path, and ours goes on to the next.
static int preload_python(struct error *error)
{
    char *folder = program_find_python_folder();

    if (!folder)
        return error_set(error, ENOENT,
                         "--python needs the Python adapter; build heaptap with -Dpython=enabled");
    put_first("PYTHONPATH", ":", folder, NULL);
    free(folder);
    return 0;
}

const struct option_spec PRELOAD_OPTIONS[] = {
    {"python", 0, NULL, option_flag, offsetof(struct preloads, has_python),
     "add Python's objects and arrays as heaps, and its\nframes to all stacks"},
    {"ucx", 0, NULL, option_flag, offsetof(struct preloads, has_ucx),
     "add the heap ucx: what UCX allocates, by name"},
    {"allocator", 0, "SPEC", custom_allocators_parse, offsetof(struct preloads, allocators),
     "add a heap for the program's own allocator, as "
     "in\n'pool=pool_take(_,size),pool_give(_,block)'; "
     "an\nargument is size, count, block or _"},
    {0},
};

int program_preload(const struct preloads *preloads, struct error *error)
{
    int result = preloads->has_ucx ? preload("libheaptap-ucx.so", "../client/memtrack", error) : 0;

    if (result == 0 && preloads->has_python)
        result = preload_python(error);
    return result < 0 ? result : preload("libheaptap-malloc.so", "../client", error);
}

static int describe_failure(const char *name, int code, struct error *error)
{
    if (code == ENOENT && !strchr(name, '/'))
        error_set(error, code, "cannot run %s: there is no such command on the PATH", name);
    else
        error_set(error, code, "cannot run %s: %m", name);
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int program_execute(char **argv, struct error *error)
{
    execvp(argv[0], argv);
    return describe_failure(argv[0], errno, error);
}

struct witness program_start_witness(const char *socket_path)
{
    char *program = find_library(WITNESS_PROGRAM, ".", HEAPTAP_BINDIR_TO_LIBDIR "/heaptap");
    struct witness witness = witness_start(program, socket_path);

    free(program);
    return witness;
}

// What we change for ourselves, and the command must get as it was.
struct inheritance {
    struct rlimit descriptors;
    struct sigaction child_action;
    sigset_t mask;
};

// Blocks the signals that are ours to pass on, and returns a signalfd of them.
static int take_over_signals(struct inheritance *old)
{
    sigset_t taken;

    signal_relay_fill(&taken);
    sigprocmask(SIG_BLOCK, &taken, &old->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &old->child_action);
    return signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC);
}

// It waits for a byte from `parent`, and sends back its errno if exec fails.
__attribute__((noreturn)) static void become_command(char **argv, const struct inheritance *old,
                                                     int parent)
{
    int code = 0;

    if (read(parent, &code, 1) != 1)
        _exit(EXIT_OWN_FAILURE);
    setrlimit(RLIMIT_NOFILE, &old->descriptors);
    sigaction(SIGCHLD, &old->child_action, NULL);
    sigprocmask(SIG_SETMASK, &old->mask, NULL);
    execvp(argv[0], argv);
    code = errno;
    _exit(write(parent, &code, sizeof code) > 0 ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int start_child(struct launch_options *launch, char **argv, struct inheritance *old,
                       struct error *error)
{
    int ends[2];
    int code = 0;

    launch->signals = take_over_signals(old);
    if (launch->signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ||
        (launch->command = fork()) < 0) {
        error_set(error, errno, "cannot start %s: %m%s", argv[0],
                  errno == EAGAIN ? "; raise the limit on processes ('ulimit -u')" : "");
        return EXIT_OWN_FAILURE;
    }
    if (launch->command == 0) {
        close(ends[0]);
        become_command(argv, old, ends[1]);
    }
    close(ends[1]);

    // The witness comes second, so that what it has seen has reached the command too.
    launch->witness = program_start_witness(launch->socket.path);
    bool has_failed = write(ends[0], "", 1) == 1 && read(ends[0], &code, sizeof code) > 0;
    close(ends[0]);
    if (!has_failed)
        return 0;
    witness_stop(&launch->witness);
    waitpid(launch->command, NULL, 0);
    return describe_failure(argv[0], code, error);
}

static char *find_on_path(const char *name)
{
    const char *folders = getenv("PATH");

    if (strchr(name, '/'))
        return memory_copy_text(name);
    for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        char *path = memory_format("%.*s%s%s", length, folders, length ? "/" : "", name);
        folders += length;
        if (access(path, X_OK) == 0 || !*folders)
            return path;
        free(path);
    }
}

static char *find_program(const char *name)
{
    char *path = find_on_path(name);
    char *folder = path[0] == '/' ? NULL : get_current_dir_name();
    char *whole = memory_format("%s%s%s", folder ? folder : "", folder ? "/" : "", path);

    free(folder);
    free(path);
    return whole;
}

// An outer `record` may have left the variable. A command that cannot run fails later, as usual.
static int prepare_hooks(const struct launch_options *launch,
                         const struct custom_allocators *allocators, const char *name,
                         struct error *error)
{
    text_list debug_folders = {(const char **)launch->settings->debug_folders,
                               launch->settings->n_debug_folders};
    char *path = find_program(name);

    unsetenv(HOOKS_VARIABLE);
    int result = custom_allocators_are_given(allocators) && access(path, X_OK) == 0
                     ? custom_launch_prepare(allocators, path, &debug_folders, error)
                     : 0;
    free(path);
    return result;
}

int program_start(struct launch_options *launch, const struct preloads *preloads, char **argv,
                  struct error *error)
{
    struct inheritance old = {descriptor_raise_limit()};

    launch->socket = (struct private_socket){.fd = -1};
    if (!descriptor_are_free(LEAST_DESCRIPTORS)) {
        error_set(error, EMFILE,
                  "cannot profile %s: that takes %d free descriptors; raise 'ulimit -n'", argv[0],
                  LEAST_DESCRIPTORS);
        return EXIT_OWN_FAILURE;
    }
    if (prepare_hooks(launch, &preloads->allocators, argv[0], error) < 0 ||
        program_preload(preloads, error) < 0 || private_socket_open(&launch->socket, error) < 0)
        return EXIT_OWN_FAILURE;
    setenv(RECORD_VARIABLE, launch->socket.path, 1);
    if (launch->waits_for_all)
        prctl(PR_SET_CHILD_SUBREAPER, 1);

    int status = start_child(launch, argv, &old, error);
    if (status != 0)
        private_socket_remove(&launch->socket);
    return status;
}

static void wait_unprofiled(struct launch_options *launch)
{
    siginfo_t info;
    sigset_t taken;

    signal_relay_fill(&taken);
    while (waitpid(launch->command, NULL, WNOHANG) == 0)
        if (sigwaitinfo(&taken, &info) > 0 && info.si_signo != SIGCHLD && info.si_pid != getpid() &&
            !witness_has_seen(&launch->witness, info.si_signo, info.si_pid))
            kill(launch->command, info.si_signo);
}

bool program_serve(struct launch_options *launch, const char *name, struct launch_result *result)
{
    struct error error;

    launch->program = find_program(name);
    int status = launch_serve(launch, result, &error);
    private_socket_remove(&launch->socket);
    free(launch->program);
    if (status < 0) {
        error_print("%s; the command runs unprofiled", error.text);
        wait_unprofiled(launch);
    }
    witness_stop(&launch->witness);
    return status == 0;
}

int program_exit_status(int wait_status)
{
    enum { SIGNAL_BASE = 128 };
    return WIFSIGNALED(wait_status) ? SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
