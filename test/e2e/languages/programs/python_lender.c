// One thread makes a Python thread state and another runs it, as hosts of Python may do.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

void *PyInterpreterState_Main(void);
void *PyThreadState_New(void *interpreter);
void PyEval_RestoreThread(void *state);
void *PyEval_SaveThread(void);
int PyRun_SimpleStringFlags(const char *code, void *flags);

static const char *code;
static void *volatile kept;
static sem_t asked, done;
static _Atomic int is_over;

static void *borrower(void *state)
{
    PyEval_RestoreThread(state);
    PyRun_SimpleStringFlags(code, NULL);
    PyEval_SaveThread();
    is_over = 1;
    sem_post(&asked);
    return NULL;
}

static void *lender(void *unused)
{
    pthread_t thread;

    pthread_create(&thread, NULL, borrower, PyThreadState_New(PyInterpreterState_Main()));
    while (sem_wait(&asked) == 0 && !is_over) {
        kept = malloc(1000000);
        sem_post(&done);
    }
    pthread_join(thread, NULL);
    return unused;
}

// Has the lender allocate a megabyte, and waits for that.
void lender_allocate(void)
{
    sem_post(&asked);
    sem_wait(&done);
}

// Call it without the GIL.
void lender_run(const char *text)
{
    pthread_t thread;

    code = text;
    sem_init(&asked, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, lender, NULL);
    pthread_join(thread, NULL);
}
