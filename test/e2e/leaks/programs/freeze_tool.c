// Freezes a process, and prints what it was shown.
//
//   freeze_tool [-x EXITING_THREAD] [-n TIMES] [-i IGNORED_PAGE] [-r ADDRESS] [-w] [-s SIGNAL] PID
//
// -r prints the holder's word at an address. -w waits for a line of input before it does.
// -s sends this tool a signal while the process is stopped.
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/freeze/freeze.h"
#include "daemon/process/process.h"

static bool waits;
static int signal_to_send;
static uint64_t wanted;

static void show_threads(void *context, const struct frozen *frozen)
{
    (void)context;
    if (signal_to_send) {
        kill(getpid(), signal_to_send);
        usleep(20000); // for it to take effect, if it is going to
        dprintf(STDOUT_FILENO, "signalled\n");
    }
    array_for_each (thread, &frozen->threads) {
        printf("thread %d %" PRIu64 " %" PRIu64 "\n", thread->id, thread->stack_pointer,
               thread->thread_pointer);
        array_for_each (word, &thread->registers)
            if (*word >> 48 == 0xfeed)
                printf("register %" PRIu64 "\n", *word);
    }
}

static void show_memory(void *context, const struct frozen *frozen)
{
    uint64_t word;

    (void)context;
    array_for_each (saved, &frozen->saved)
        printf("saved %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", saved->address, saved->size,
               saved->words[0]);
    printf("holder %d\n", frozen->holder);
    if (waits) {
        fflush(stdout);
        getchar();
    }

    int memory = process_open(frozen->holder, "mem", O_RDONLY);
    if (pread(memory, &word, sizeof word, (off_t)wanted) == sizeof word)
        printf("word %" PRIu64 "\n", word);
    close(memory);
}

int main(int argc, char **argv)
{
    range_list ignored = {0};
    struct freeze_request request = {
        .ignored = &ignored, .while_stopped = show_threads, .examine = show_memory};
    uint64_t times = 1, pause;
    struct error error;

    for (int option; (option = getopt(argc, argv, "x:n:i:r:ws:")) > 0;) {
        uint64_t value = optarg ? strtoull(optarg, NULL, 0) : 0;
        if (option == 'x')
            request.exiting_thread = (pid_t)value;
        else if (option == 'n')
            times = value;
        else if (option == 'i')
            *array_push(&ignored) = (struct range){value, value + (uint64_t)getpagesize()};
        else if (option == 'r')
            wanted = value;
        else if (option == 's')
            signal_to_send = (int)value;
        else
            waits = true;
    }
    request.pid = atoi(argv[argc - 1]);
    request.start = process_start(request.pid);

    for (; times > 0 && freeze_process(&request, &pause, &error) == 0; times--)
        printf("pause %" PRIu64 "\n", pause);
    if (times > 0)
        error_print("%s", error.text);
    array_free(&ignored);
    return times > 0;
}
