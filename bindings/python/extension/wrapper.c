#include "extension/wrapper.h"

#include <structmember.h>

PyObject *wrapper_new(module_state *state, PyObject *function, vectorcallfunc call, PyObject *context) {
    wrapper_object *self = (wrapper_object *)PyType_GenericAlloc(state->types.wrapper, 0);
    if (!self) return NULL;
    self->call = call;
    self->function = Py_NewRef(function);
    self->context = Py_NewRef(context);
    return (PyObject *)self;
}

// No tp_clear: both references are fixed at birth, so any cycle also runs through something that can be cleared.
static int wrapper_traverse(wrapper_object *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->function);
    Py_VISIT(self->context);
    return 0;
}

static void wrapper_dealloc(wrapper_object *self) {
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->function);
    Py_DECREF(self->context);
    free_object(self);
}

static PyObject *wrapper_get_attribute(wrapper_object *self, PyObject *name) {
    static const char *const own[] = {"__wrapped__", "__call__", "__get__", "__reduce__", "__reduce_ex__"};
    for (size_t i = 0; i < CP_COUNT(own); i++)
        if (PyUnicode_CompareWithASCIIString(name, own[i]) == 0) return PyObject_GenericGetAttr((PyObject *)self, name);
    return PyObject_GetAttr(self->function, name);
}

static int wrapper_set_attribute(wrapper_object *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(self->function, name, value);
}

static PyObject *wrapper_bind(PyObject *self, PyObject *instance, PyObject *type UNUSED) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *wrapper_repr(wrapper_object *self) { return PyObject_Repr(self->function); }

static PyObject *wrapper_reduce(wrapper_object *self, PyObject *nothing UNUSED) {
    return PyObject_GetAttrString(self->function, "__qualname__");
}

static PyMethodDef methods[] = {{"__reduce__", METHOD(wrapper_reduce), METH_NOARGS}, {0}};
static PyMemberDef members[] = {
    {"__wrapped__", T_OBJECT, offsetof(wrapper_object, function), READONLY},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(wrapper_object, call), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(wrapper_object, weak_references), READONLY},
    {0},
};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, wrapper_dealloc},
    {Py_tp_traverse, wrapper_traverse},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_getattro, wrapper_get_attribute},
    {Py_tp_setattro, wrapper_set_attribute},
    {Py_tp_descr_get, wrapper_bind},
    {Py_tp_repr, wrapper_repr},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};
static PyType_Spec spec = {
    "cprof._Wrapper", sizeof(wrapper_object), 0,
    INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR, slots};

int add_wrappers(PyObject *module, module_state *state) { return add_type(module, &spec, &state->types.wrapper); }
