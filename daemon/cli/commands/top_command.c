// The source of `heaptap top -- COMMAND`. A child of ours, the recorder, runs the command as
// `heaptap record` does, and keeps a recording in a temporary folder, which we read as it grows.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/temporary_folder.h"
#include "daemon/cli/commands/top_source.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/recording.h"
#include "daemon/server/signal_relay.h"

enum { OUTPUT_POLL_MILLISECONDS = 100, POLLS_BEFORE_HINT = 10 };

struct command_source {
    struct top_source source; // its end_watch is a pipe from the recorder
    const char *name;
    const struct preloads *preloads;
    char *folder;
    int folder_lock; // negative if there is no folder
    char *recording;
    int held_output; // what the command wrote for the terminal; or -1
    off_t released;  // how much of that has been passed on
    pid_t recorder;  // 0 once it has ended
    struct witness witness;
    int status;
};

// What the recorder writes to its pipe, once.
struct start_report {
    int status;
    struct error error;
};

static void leave_terminal(int held_output)
{
    if (isatty(STDIN_FILENO))
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            dup2(held_output, fd);
}

// Returns the exit status.
static int serve_command(struct launch_options *options, const char *name)
{
    struct launch_result result = {0};

    if (!program_serve(options, name, &result))
        return EXIT_OWN_FAILURE;
    if (result.write_status < 0)
        error_print("%s", result.write_error.text);
    return result.write_status < 0 || result.was_refused ? EXIT_OWN_FAILURE
                                                         : program_exit_status(result.wait_status);
}

__attribute__((noreturn)) static void become_recorder(const struct command_source *command,
                                                      char **argv, struct settings *settings,
                                                      int pipe)
{
    struct launch_options options = {&settings->message, settings->folder};
    struct start_report report = {0};
    pid_t top = getppid();

    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (command->held_output >= 0)
        leave_terminal(command->held_output);

    int status = report.status = program_start(&options, command->preloads, argv, &report.error);
    if (write(pipe, &report, sizeof report) > 0 && status == 0)
        status = serve_command(&options, argv[0]);
    private_socket_remove(&options.socket);
    if (getppid() != top)
        temporary_folder_remove(command->folder);
    _exit(status);
}

static bool has_recorder_ended(struct command_source *command, int milliseconds)
{
    struct pollfd pipe = {.fd = command->source.end_watch, .events = POLLIN};
    int wait_status = 0;

    if (command->recorder && poll(&pipe, 1, milliseconds) > 0) {
        waitpid(command->recorder, &wait_status, 0);
        command->status = program_exit_status(wait_status);
        command->recorder = 0;
    }
    return !command->recorder;
}

static void refresh(struct top_source *source, struct view *view)
{
    struct command_source *command = (struct command_source *)source;
    bool is_last = has_recorder_ended(command, 0);
    int fd = open(command->recording, O_RDONLY | O_CLOEXEC);
    struct profile *profile;
    struct error error;

    if (fd >= 0 && recording_read(fd, command->recording, &profile, &error) == 0) {
        if (is_last || !profile->is_read_in_part)
            view_show(view, profile);
        else
            profile_destroy(profile);
    }
    descriptor_close(fd);

    if (is_last) {
        error_set(&error, 0, "%s ended with status %d", command->name, command->status);
        view_end(view, error.text);
    }
}

static void release_output(struct command_source *command)
{
    char bytes[BUFSIZ];
    off_t end = command->held_output < 0 ? 0 : lseek(command->held_output, 0, SEEK_END);

    while (command->released < end) {
        ssize_t size = pread(command->held_output, bytes, sizeof bytes, command->released);
        if (size <= 0 || fwrite(bytes, (size_t)size, 1, stdout) != 1)
            break;
        command->released += size;
    }
    fflush(stdout);
}

// The recorder passes a signal on to the command, which already has one that was for the group.
static void pass_on(struct command_source *command, struct stop stop)
{
    while (stop.signal) {
        usleep(WITNESS_GRACE_MICROSECONDS);
        bool is_for_group =
            witness_has_seen(&command->witness, stop.signal, ANY_SENDER) || stop.is_from_terminal;
        if (!is_for_group)
            kill(command->recorder, stop.signal);

        struct stop next = stop_take();
        stop = is_for_group && next.signal == stop.signal ? (struct stop){0} : next;
    }
}

static void end_command(struct command_source *command, struct stop stop)
{
    if (!stop.signal)
        kill(command->recorder, SIGTERM);
    pass_on(command, stop);
    for (unsigned polls = 1; !has_recorder_ended(command, OUTPUT_POLL_MILLISECONDS); polls++) {
        release_output(command);
        if (polls == POLLS_BEFORE_HINT)
            error_print("waiting for %s to end", command->name);
        pass_on(command, stop_take());
    }

    // Quitting is no failure.
    if (!stop.signal && command->status == program_exit_status(SIGTERM))
        command->status = 0;
}

static int close_source(struct top_source *source, struct stop stop)
{
    struct command_source *command = (struct command_source *)source;

    if (!has_recorder_ended(command, 0))
        end_command(command, stop);
    witness_stop(&command->witness);
    if (command->folder_lock >= 0)
        temporary_folder_remove(command->folder);
    descriptor_close(command->folder_lock);
    release_output(command);

    int status = command->status;
    descriptor_close(command->held_output);
    descriptor_close(source->end_watch);
    free(command->recording);
    free(command->folder);
    free(command);
    return status;
}

static int make_files(struct command_source *command, struct settings *settings,
                      bool needs_terminal, struct error *error)
{
    const char *variable = getenv("TMPDIR");
    const char *parent = variable && *variable ? variable : "/tmp";

    command->folder = memory_format("%s/heaptap-top.XXXXXX", parent);
    command->folder_lock = temporary_folder_create(command->folder, S_IRWXU);
    int code = command->folder_lock < 0 ? -command->folder_lock : 0;
    command->recording = memory_format("%s/top.heaptap", command->folder);

    if (code == 0 && needs_terminal) {
        char *path = memory_format("%s/output", command->folder);
        command->held_output = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        code = command->held_output < 0 ? errno : 0;
        unlink(path);
        free(path);
    }
    if (code != 0)
        return error_set(error, code, "cannot make a temporary file in %s: %m; set TMPDIR", parent);
    return settings_set_file(settings, command->recording, error);
}

// A signal to the group that the command survives must not end us, and so the command.
static void block_other_signals(void)
{
    static const int ours[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGWINCH};
    sigset_t others;

    signal_relay_fill(&others);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        sigdelset(&others, ours[i]);
    sigprocmask(SIG_BLOCK, &others, NULL);
}

static int start_recorder(struct command_source *command, char **argv, struct settings *settings,
                          struct error *error)
{
    struct start_report report = {EXIT_OWN_FAILURE, {"the recorder died as it started"}};
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (child < 0) {
        error_set(error, errno, "cannot start %s: %m", argv[0]);
        return EXIT_OWN_FAILURE;
    }
    if (child == 0)
        become_recorder(command, argv, settings, ends[1]);

    signal(SIGCHLD, SIG_DFL); // if it is ignored, there is no status to wait for
    stop_catch_signals();
    block_other_signals();
    close(ends[1]);
    command->witness = program_start_witness(NULL);
    command->recorder = child;
    command->source.end_watch = ends[0];
    if (read(ends[0], &report, sizeof report) <= 0 || report.status != 0)
        has_recorder_ended(command, -1);
    *error = report.error;
    return report.status;
}

int top_command_open(struct top_source **source, char **argv, struct settings *settings,
                     const struct preloads *preloads, bool needs_terminal, struct error *error)
{
    struct command_source *command = memory_zeroed(1, sizeof *command);

    *command =
        (struct command_source){{refresh, close_source, -1}, argv[0], preloads, .held_output = -1};
    int status = make_files(command, settings, needs_terminal, error) < 0
                     ? EXIT_OWN_FAILURE
                     : start_recorder(command, argv, settings, error);
    descriptor_close(settings->folder);

    if (status == 0)
        *source = &command->source;
    else
        close_source(&command->source, (struct stop){0});
    return status;
}
