// The variable's value is a tuple of scopes, oldest first. It is read inside allocators, often
// without the GIL. That is safe because only the thread that runs in a context can change it, and
// does so by replacing an immutable tree. Python's own look-up would write reference counts.
#include "client/python/tags.h"

#include <internal/pycore_context.h>
#include <internal/pycore_hamt.h>
#include <stdatomic.h>
#include <structmember.h>

#include "client/python/provider.h"

// Each interpreter has a variable of its own, so it is known by this name.
#define VARIABLE_NAME "heaptap.tag"

struct scope {
    PyObject base;
    heaptap_tag tag;
    heaptap_tag thread_tag;   // when it was opened
    unsigned long context_id; // for heaptap.tag
    _Atomic bool is_void;     // relaxed: any thread may set it, and it guards no data
};

static PyObject *new_scope(PyTypeObject *type, PyObject *arguments, PyObject *keywords);

static bool is_our_variable(PyObject *key)
{
    PyObject *name = ((PyContextVar *)key)->var_name;

    return PyUnicode_IS_COMPACT_ASCII(name) && strcmp(PyUnicode_DATA(name), VARIABLE_NAME) == 0;
}

static bool take_innermost(PyObject *scopes, struct scope **found)
{
    for (Py_ssize_t i = PyTuple_CheckExact(scopes) ? PyTuple_GET_SIZE(scopes) : 0; i-- > 0;) {
        struct scope *scope = (struct scope *)PyTuple_GET_ITEM(scopes, i);

        if (Py_TYPE(&scope->base)->tp_new == new_scope &&
            !atomic_load_explicit(&scope->is_void, memory_order_relaxed)) {
            *found = scope;
            return true;
        }
    }
    return false;
}

// A node of fixed size holds only nodes. The others end in pairs: a key and its value, or NULL and
// a node. The tree is at most 8 deep.
static int search_node(PyObject *node, void *found)
{
    PyTypeObject *type = Py_TYPE(node);

    if (type->tp_itemsize == 0)
        return type->tp_traverse(node, search_node, found);

    PyObject **items = (PyObject **)((char *)node + type->tp_basicsize);
    for (Py_ssize_t i = 0; i < Py_SIZE(node); i += 2) {
        PyObject *key = items[i];
        PyObject *value = items[i + 1];

        if (key ? is_our_variable(key) && take_innermost(value, found) : search_node(value, found))
            return true;
    }
    return false;
}

static heaptap_tag provide(heaptap_tag thread_tag)
{
    PyThreadState *thread = provider_begin_reading();
    PyContext *context = thread ? (PyContext *)thread->context : NULL;
    struct scope *scope = NULL;
    heaptap_tag tag = thread_tag;

    if (context)
        search_node((PyObject *)context->ctx_vars->h_root, &scope);

    // A tag that C code has set since the scope was opened is further in.
    if (scope && (!thread_tag || thread_tag == scope->thread_tag))
        tag = scope->tag;
    provider_end_reading();
    return tag;
}

static PyObject *new_scope(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"tag", NULL};
    static atomic_flag is_providing = ATOMIC_FLAG_INIT;
    heaptap_tag tag;

    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "I:Scope", names, &tag))
        return NULL;
    struct scope *scope = (struct scope *)type->tp_alloc(type, 0);
    if (!scope)
        return NULL;

    scope->tag = tag;
    scope->thread_tag = heaptap_set_tag(0);
    heaptap_set_tag(scope->thread_tag);

    // A program with no tags pays nothing for them.
    if (!atomic_flag_test_and_set_explicit(&is_providing, memory_order_relaxed))
        heaptap_set_tag_provider(provide);
    return &scope->base;
}

static PyObject *get_is_void(PyObject *scope, __attribute__((unused)) void *closure)
{
    return PyBool_FromLong(
        atomic_load_explicit(&((struct scope *)scope)->is_void, memory_order_relaxed));
}

static PyObject *make_void(PyObject *scope, __attribute__((unused)) PyObject *nothing)
{
    atomic_store_explicit(&((struct scope *)scope)->is_void, true, memory_order_relaxed);
    Py_RETURN_NONE;
}

static PyMemberDef members[] = {
    {"tag", T_UINT, offsetof(struct scope, tag), READONLY},
    {"context_id", T_ULONG, offsetof(struct scope, context_id)},
    {0},
};

static PyGetSetDef properties[] = {{"is_void", get_is_void}, {0}};
static PyMethodDef methods[] = {{"make_void", make_void, METH_NOARGS}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, new_scope},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

static int add_new(PyObject *module, const char *name, PyObject *object)
{
    int status = PyModule_AddObjectRef(module, name, object);

    Py_XDECREF(object);
    return status;
}

int tags_add_to(PyObject *module)
{
    static PyType_Spec scope = {"heaptap._native.Scope", sizeof(struct scope),
                                .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                                .slots = slots};

    if (add_new(module, "Scope", PyType_FromSpec(&scope)) < 0)
        return -1;
    return add_new(module, "scopes", PyContextVar_New(VARIABLE_NAME, NULL));
}

PyObject *tags_context_id(void)
{
    return PyLong_FromVoidPtr(PyThreadState_Get()->context);
}
