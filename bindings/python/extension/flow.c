// cprof.Flow
#include "extension/markers.h"

#include <inttypes.h>

typedef struct {
    PyObject ob_base;
    cprof_flow id;
} flow_object;

int read_flow(module_state *state, const char *name, PyObject *value, cprof_flow *flow) {
    *flow = Py_IS_TYPE(value, state->types.flow) ? ((flow_object *)value)->id : 0;
    if (*flow || value == Py_None) return 0;
    if (!PyLong_Check(value) || PyBool_Check(value)) return wrong_type(name, "a Flow or an int", value);
    *flow = PyLong_AsUnsignedLongLong(value);
    if (*flow && !(*flow == UINT64_MAX && PyErr_Occurred())) return 0;
    PyErr_Format(PyExc_ValueError, "%s must be from 1 to 2**64 - 1", name);
    return -1;
}

static PyObject *flow_with_id(PyTypeObject *type, cprof_flow id) {
    flow_object *self = PyObject_New(flow_object, type);
    if (self) self->id = id;
    return (PyObject *)self;
}

static PyObject *flow_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"id", NULL};
    PyObject *given = Py_None;
    cprof_flow id;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:Flow", names, &given) ||
        read_flow(PyType_GetModuleState(type), "id", given, &id) < 0)
        return NULL;
    return flow_with_id(type, id ? id : cprof_flow_new());
}

static PyObject *flow_of(PyTypeObject *type, PyObject *object) {
    return flow_with_id(type, cprof_flow_from_pointer(object));
}

static PyObject *flow_scoped(PyTypeObject *type, PyObject *value) {
    if (!PyLong_Check(value)) return wrong_type("value", "an int", value), NULL;
    return flow_with_id(type, cprof_flow_process_scoped(PyLong_AsUnsignedLongLongMask(value)));
}

static PyObject *flow_int(flow_object *self) { return PyLong_FromUnsignedLongLong(self->id); }
static PyObject *flow_id(flow_object *self, void *closure UNUSED) { return flow_int(self); }

static Py_hash_t flow_hash(flow_object *self) {
    PyObject *id = flow_int(self);
    Py_hash_t hash = id ? PyObject_Hash(id) : -1;
    Py_XDECREF(id);
    return hash;
}

static PyObject *flow_reduce(flow_object *self, PyObject *nothing UNUSED) {
    return Py_BuildValue("O(N)", Py_TYPE(self), flow_int(self));
}

static PyObject *flow_repr(flow_object *self) {
    char text[32];
    snprintf(text, sizeof text, "Flow(0x%016" PRIx64 ")", self->id);
    return PyUnicode_FromString(text);
}

// Also equal to its id, which is what a profile holds.
static PyObject *flow_compare(flow_object *self, PyObject *other, int operation) {
    if (operation != Py_EQ && operation != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    if (Py_IS_TYPE(other, Py_TYPE(self)))
        return PyBool_FromLong((self->id == ((flow_object *)other)->id) == (operation == Py_EQ));
    if (!PyLong_Check(other)) Py_RETURN_NOTIMPLEMENTED;
    PyObject *id = flow_int(self), *result = id ? PyObject_RichCompare(id, other, operation) : NULL;
    Py_XDECREF(id);
    return result;
}

static PyMethodDef methods[] = {
    {"of", METHOD(flow_of), METH_O | METH_CLASS,
     "of($type, object, /)\n--\n\nThe flow of an object, by its identity. End it before the object dies."},
    {"scoped", METHOD(flow_scoped), METH_O | METH_CLASS,
     "scoped($type, value, /)\n--\n\nThe same number gives the same flow within this process only."},
    {"__reduce__", METHOD(flow_reduce), METH_NOARGS},
    {0},
};
static PyGetSetDef properties[] = {{"id", (getter)flow_id}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_doc, "Flow(id=None)\n--\n\nA 64-bit id that joins markers across threads, tasks and processes."},
    {Py_tp_new, flow_new},
    {Py_tp_dealloc, free_object},
    {Py_tp_repr, flow_repr},
    {Py_tp_hash, flow_hash},
    {Py_tp_richcompare, flow_compare},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_nb_int, flow_int},
    {0},
};
static PyType_Spec spec = {"cprof.Flow", sizeof(flow_object), 0, FINAL_TYPE, slots};

int add_flows(PyObject *module, module_state *state) { return add_type(module, &spec, &state->types.flow); }
