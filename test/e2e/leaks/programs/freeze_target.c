// A program that notices when it is disturbed.
//
//   freeze_target ROLE...
//
// The main thread takes the first role, and each other role gets a thread. It prints the addresses
// of its counter and its mappings. SIGUSR1 makes it exit, with 0 only if it has noticed nothing.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 8 };

static volatile uint64_t counter;
static pthread_barrier_t started;

static void fail(const char *what)
{
    _exit(write(STDERR_FILENO, what, strlen(what)) > 0 ? 1 : 2);
}

// Keeps values in each register that a system call uses, in the carry flag and in the red zone.
static void spin(void)
{
#ifdef __x86_64__
    __asm__ volatile("mov $0xfeed000000000002, %%rax; movq %%rax, %%xmm7\n"
                     "mov $0xfeed000000000001, %%r12\n"
                     ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11; mov %%r12, %%\\r; .endr\n"
                     "mov %%r12, -8(%%rsp); mov %%r12, -128(%%rsp)\n"
                     "1: incq %0; stc; pause; jnc 2f; clc; pause; jc 2f\n"
                     ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
                     "cmp %%r12, %%\\r; jne 2f\n"
                     ".endr\n"
                     "cmp %%r12, -8(%%rsp); jne 2f; cmp %%r12, -128(%%rsp); je 1b\n"
                     "2:"
                     : "+m"(counter)
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "xmm7");
#endif
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void start_threads_forever(void)
{
    for (pthread_t thread; pthread_create(&thread, NULL, do_nothing, NULL) == 0;)
        pthread_join(thread, NULL);
}

static _Thread_local volatile sig_atomic_t signals_taken;

static void count_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void take_signals_forever(void)
{
    signal(SIGURG, count_signal);
    for (signals_taken = 0; raise(SIGURG) == 0 && signals_taken == 1;)
        signals_taken = 0;
}

// The kernel never shows these calls, since they do not block, and yet a stop cuts them short.
static void transfer_forever(char *bytes, size_t size)
{
    int file = open("/dev/urandom", O_RDWR);
    struct iovec pieces[] = {{bytes, 1}, {bytes, size / 2 - 1}, {bytes, 0}, {bytes, size / 2}};

    do
        memset(bytes + size - 16, 0, 16);
    while (read(file, bytes, size) == (ssize_t)size && *(uint64_t *)(bytes + size - 8) &&
           write(file, bytes, size) == (ssize_t)size && writev(file, pieces, 4) == (ssize_t)size);
}

// The thread cannot be stopped until its child has read a byte of input.
static void wait_for_child_of_vfork(void)
{
    pid_t child = vfork();

    if (child == 0)
        _exit(read(STDIN_FILENO, &(char){0}, 1) != 1);
    waitpid(child, NULL, 0);
    pause();
}

// No role ever returns, unless it is disturbed.
static void *play(void *argument)
{
    static char bytes[1 << 20];
    const char *role = argument;
    int ends[2];
    sigset_t none;

    sigemptyset(&none);
    pthread_barrier_wait(&started);
    if (strcmp(role, "spin") == 0)
        spin();
    else if (strcmp(role, "sleep") == 0)
        nanosleep(&(struct timespec){3600}, NULL);
    else if (strcmp(role, "epoll") == 0)
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 3600000);
    else if (strcmp(role, "ppoll") == 0)
        ppoll(NULL, 0, NULL, &none);
    else if (strcmp(role, "read") == 0 && pipe(ends) == 0)
        counter = (uint64_t)read(ends[0], bytes, 1);
    else if (strcmp(role, "write") == 0 && pipe(ends) == 0)
        counter = (uint64_t)write(ends[1], bytes, sizeof bytes);
    else if (strcmp(role, "transfers") == 0)
        transfer_forever(bytes, sizeof bytes);
    else if (strcmp(role, "vfork") == 0)
        wait_for_child_of_vfork();
    else if (strcmp(role, "exec") == 0 && getchar() != EOF)
        execl("/proc/self/exe", "freeze_target", "read", NULL);
    else if (strcmp(role, "aio") == 0 && syscall(SYS_io_setup, 1, &(long){0}) == 0)
        counter = (uint64_t)read(pipe(ends) == 0 ? ends[0] : -1, bytes, 1);
    else if (strcmp(role, "threads") == 0)
        start_threads_forever();
    else if (strcmp(role, "signals") == 0)
        take_signals_forever();
    else if (strcmp(role, "exit") == 0)
        pthread_exit(NULL);
    fail(role);
    return NULL;
}

static void on_child(int number)
{
    (void)number;
    fail("SIGCHLD");
}

static void on_end(int number, siginfo_t *info, void *context)
{
    const sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;

    (void)number, (void)info;
    if (!sigismember(mask, SIGUSR2) || sigismember(mask, SIGHUP))
        fail("the signal mask");
    if (waitpid(-1, NULL, WNOHANG | __WALL) != -1 || errno != ECHILD)
        fail("a child");
    _exit(0);
}

// Pages 1, 2 and 5 start with their own address, and page 7 with a small number.
static void print_mapping(int flags, int advice)
{
    char *pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

    madvise(pages, PAGES * PAGE, advice);
    for (int page = 0; page < PAGES; page++)
        if (page == 1 || page == 2 || page == 5)
            *(char **)(pages + page * PAGE) = pages + page * PAGE;
    pages[7 * PAGE] = 7;
    printf(" %lu", (unsigned long)pages);
}

int main(int argc, char **argv)
{
    sigset_t blocked;
    pthread_t thread;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    if (!getenv("EXPECTS_CHILDREN"))
        signal(SIGCHLD, on_child);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_end, .sa_flags = SA_SIGINFO}, NULL);

    pthread_barrier_init(&started, NULL, (unsigned)argc - 1);
    for (int i = 2; i < argc; i++)
        pthread_create(&thread, NULL, play, argv[i]);

    printf("%lu", (unsigned long)&counter);
    print_mapping(MAP_PRIVATE, MADV_DONTFORK);
    print_mapping(MAP_PRIVATE, MADV_WIPEONFORK);
    print_mapping(MAP_SHARED, MADV_NORMAL);
    puts("");
    fflush(stdout);
    play(argv[1]);
}
