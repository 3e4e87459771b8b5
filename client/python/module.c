// The extension module heaptap._native. Importing it attaches heaptap to the interpreter for good.
#include "client/python/traces.h"

#include <pthread.h>

#include "client/loader/notes.h"
#include "client/python/allocators.h"
#include "client/python/domains.h"
#include "client/python/provider.h"
#include "client/python/sites.h"
#include "client/python/tags.h"

MARK_AS_ADAPTER;

#define UNUSED __attribute__((unused))
#define WITHOUT_ARGUMENTS UNUSED PyObject *module, UNUSED PyObject *nothing

enum { LARGEST_FRAME_LIMIT = 65535, LARGEST_INTERVAL = 1 << 30 };

static uint32_t heap;
static enum { NEW, RUNNING, SHUT_DOWN } life; // of the main interpreter, whose GIL guards it

static PyObject *start(UNUSED PyObject *module, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"nframe", "interval", NULL};
    int limit = 1;
    long long interval = 1;

    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|i$L:start", names, &limit, &interval))
        return NULL;
    if (limit < 1 || limit > LARGEST_FRAME_LIMIT)
        return PyErr_Format(PyExc_ValueError, "the number of frames must be in range [1; %d]",
                            LARGEST_FRAME_LIMIT);
    if (interval < 1 || interval > LARGEST_INTERVAL)
        return PyErr_Format(PyExc_ValueError, "the interval must be from 1 to %d bytes, not %lld",
                            LARGEST_INTERVAL, interval);
    if (traces_are_by_site())
        return PyErr_Format(PyExc_RuntimeError, "a test with max_peak or max_retained cannot use "
                                                "heaptap.tracemalloc; the standard module works");
    if (!traces_start(limit, interval))
        return PyErr_Format(PyExc_RuntimeError, "cannot trace: this process has too many heaps");
    allocators_follow_traces();
    Py_RETURN_NONE;
}

static PyObject *stop(WITHOUT_ARGUMENTS)
{
    if (!traces_are_by_site())
        traces_stop();
    allocators_follow_traces();
    Py_RETURN_NONE;
}

static PyObject *is_tracing(WITHOUT_ARGUMENTS)
{
    return PyBool_FromLong(traces_are_on() && !traces_are_by_site());
}

static PyObject *clear_traces(WITHOUT_ARGUMENTS)
{
    if (!traces_are_by_site())
        traces_clear();
    Py_RETURN_NONE;
}

static PyObject *reset_peak(WITHOUT_ARGUMENTS)
{
    traces_reset_peak();
    Py_RETURN_NONE;
}

static PyObject *get_traceback_limit(WITHOUT_ARGUMENTS)
{
    return PyLong_FromUnsignedLong(traces_frame_limit());
}

static PyObject *get_traced_memory(WITHOUT_ARGUMENTS)
{
    struct heaptap_totals totals = traces_totals();

    return Py_BuildValue("KK", (unsigned long long)totals.bytes,
                         (unsigned long long)totals.peak_bytes);
}

static PyObject *get_tracemalloc_memory(WITHOUT_ARGUMENTS)
{
    return PyLong_FromUnsignedLongLong(heaptap_exact_memory());
}

static PyObject *get_traces(WITHOUT_ARGUMENTS)
{
    return traces_list();
}

static PyObject *get_object_traceback(UNUSED PyObject *module, PyObject *object)
{
    return traces_traceback(OWN_DOMAIN, object_block(object));
}

static PyObject *start_sites(UNUSED PyObject *module, PyObject *argument)
{
    unsigned standard_limit;

    if (!PyArg_Parse(argument, "I:start_sites", &standard_limit))
        return NULL;
    if (traces_are_on())
        return PyErr_Format(PyExc_RuntimeError, "heaptap.tracemalloc, or another test's limit, is "
                                                "tracing already; stop that first");
    if (!traces_start_by_site(standard_limit))
        return PyErr_Format(PyExc_RuntimeError, "there is no memory or no room for another heap");
    allocators_follow_traces();
    Py_RETURN_NONE;
}

static PyObject *stop_sites(WITHOUT_ARGUMENTS)
{
    if (!traces_are_by_site())
        return PyList_New(0);
    traces_stop();
    allocators_follow_traces();
    return sites_list();
}

static PyObject *snapshot(UNUSED PyObject *module, PyObject *argument)
{
    const char *name;

    return PyArg_Parse(argument, "s:snapshot", &name) ? PyBool_FromLong(heaptap_snapshot(name))
                                                      : NULL;
}

static PyObject *is_in_session(WITHOUT_ARGUMENTS)
{
    return PyBool_FromLong(heaptap_stack_depth());
}

static PyObject *tag_named(UNUSED PyObject *module, PyObject *argument)
{
    const char *name;

    return PyArg_Parse(argument, "s:tag", &name) ? PyLong_FromUnsignedLong(heaptap_tag_named(name))
                                                 : NULL;
}

static PyObject *context_id(WITHOUT_ARGUMENTS)
{
    return tags_context_id();
}

static PyObject *at_exit(WITHOUT_ARGUMENTS)
{
    provider_close();
    Py_RETURN_NONE;
}

static void attach(void)
{
    heap = allocators_register_heap();

    if (!domains_redirect(heap))
        fputs("heaptap: cannot redirect PyTraceMalloc_Track in this interpreter, so numpy's arrays "
              "and the like are in libc.malloc alone\n",
              stderr);
    provider_start();
    provider_open();
    allocators_hook(heap, NULL);
}

// Starting Python again may drop the hooks unseen.
static void after_shutdown(void)
{
    allocators_unhook();
    life = SHUT_DOWN;
}

// A program that embeds Python may start it again after a shutdown.
static void begin_life(void)
{
    if (life == SHUT_DOWN) {
        traces_stop();
        allocators_hook(heap, NULL);
    }
    life = RUNNING;
    Py_AtExit(after_shutdown);
}

static int execute(PyObject *module)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static PyMethodDef closer = {"heaptap_at_exit", at_exit, METH_NOARGS};

    pthread_once(&once, attach);
    if (tags_add_to(module) < 0)
        return -1;
    if (PyInterpreterState_Get() != PyInterpreterState_Main())
        return 0;

    if (life != RUNNING)
        begin_life();
    provider_open();
    PyObject *atexit = PyImport_ImportModule("atexit");
    PyObject *result =
        atexit ? PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&closer, NULL))
               : NULL;
    int status = result ? 0 : -1;
    Py_XDECREF(atexit);
    Py_XDECREF(result);
    return status;
}

static PyMethodDef functions[] = {
    {"start", (PyCFunction)(void (*)(void))start, METH_VARARGS | METH_KEYWORDS,
     "start(nframe=1, *, interval=1)\n--\n\n"
     "Traces every block, or one sample in `interval` bytes, with up to `nframe` frames."},
    {"stop", stop, METH_NOARGS, "Stops tracing, and forgets all traces."},
    {"is_tracing", is_tracing, METH_NOARGS, "Whether tracing is on."},
    {"clear_traces", clear_traces, METH_NOARGS, "Forgets all traces, and the peak."},
    {"reset_peak", reset_peak, METH_NOARGS, "Lowers the peak to what is traced now."},
    {"get_traceback_limit", get_traceback_limit, METH_NOARGS, "The `nframe` of start()."},
    {"get_traced_memory", get_traced_memory, METH_NOARGS, "Bytes traced now, and at the peak."},
    {"get_tracemalloc_memory", get_tracemalloc_memory, METH_NOARGS, "Bytes that traces take."},
    {"get_traces", get_traces, METH_NOARGS},
    {"get_object_traceback", get_object_traceback, METH_O},
    {"start_sites", start_sites, METH_O},
    {"stop_sites", stop_sites, METH_NOARGS},
    {"snapshot", snapshot, METH_O,
     "snapshot(name, /)\n--\n\n"
     "Names this moment in the recording. Returns whether a session took it."},
    {"is_in_session", is_in_session, METH_NOARGS},
    {"tag_named", tag_named, METH_O},
    {"context_id", context_id, METH_NOARGS},
    {0},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
#if PYTHON_FROM(12)
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "heaptap._native",
                                     .m_methods = functions, .m_slots = slots};

    return PyModuleDef_Init(&definition);
}
