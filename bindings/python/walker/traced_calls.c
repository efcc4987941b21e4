#include "traced_calls.h"

#include "base/map.h"
#include "c_functions.h"
#include "code.h"
#include "session/binding.h"
#include "trace/trace.h"

// The linker's bounds of this extension.
extern const char __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

static cp_script_frame frame_before_start(PyCodeObject *code) {
    return (cp_script_frame){{(uintptr_t)code, HAS_DATA_STACK ? (uintptr_t)code + CODE_SIZE - sizeof(uint16_t) : 0}};
}

static bool describe_code(void *code, cp_description *description) {
    cp_memory memory = {.pass = 1};
    cp_script_frame frame = frame_before_start(code);
    return cp_py_describe(&(cp_walk){&memory}, &frame, description);
}

void cp_py_trace_code(PyCodeObject *code, bool counts) {
    cp_trace_call(cp_py_code_key((uintptr_t)code), (uintptr_t)code, counts, describe_code, code);
}

static const char *type_defining(PyTypeObject *type, const PyMethodDef *method) {
    for (Py_ssize_t i = 0; type->tp_mro && i < PyTuple_GET_SIZE(type->tp_mro); i++) {
        const PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(type->tp_mro, i);
        for (const PyMethodDef *entry = base->tp_methods; entry && entry->ml_name; entry++)
            if (entry == method) return base->tp_name;
    }
    return NULL;
}

// NULL for a function that belongs to nothing.
static const char *owner_of(PyObject *callable, const PyMethodDef *method, bool *is_module) {
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) return PyDescr_TYPE(callable)->tp_name;
    PyObject *self = ((PyCFunctionObject *)callable)->m_self;
    const char *type = self && PyType_Check(self) ? type_defining((PyTypeObject *)self, method) : NULL;
    if (!type && self) type = type_defining(Py_TYPE(self), method);
    const PyModuleDef *module = !type && self && PyModule_Check(self) ? PyModule_GetDef(self) : NULL;
    *is_module = module;
    return module ? module->m_name : type;
}

static bool describe_builtin(void *callable, cp_description *description) {
    const PyMethodDef *method = cp_py_method_of(callable);
    bool of_module = false;
    const char *owner = owner_of(callable, method, &of_module), *dot = owner ? strrchr(owner, '.') : NULL;
    description->kind = CP_FRAME_NATIVE;
    description->flags = CP_FUNCTION_SCRIPT_CALLED;
    if ((const char *)method >= __ehdr_start && (const char *)method < _end) description->flags |= CP_FUNCTION_PLUMBING;
    cp_py_c_function_name(description->name, sizeof description->name, dot ? dot + 1 : owner, of_module,
                          method->ml_name);
    description->name_size = (uint32_t)strlen(description->name);
    if (!HAS_MONITORING &&
        (!strcmp(description->name, "sys.setprofile") || !strcmp(description->name, "Profiler.enable")))
        cp_report_problem("the program set a profile function, as cProfile does, and this Python has only one, so that "
                          "thread's later calls were not traced");
    return true;
}

// Some libraries make and free their entries.
void cp_py_trace_builtin(PyObject *callable, PyMethodDef *method) {
    cp_trace_call(cp_mix((uintptr_t)method->ml_name, (uintptr_t)method), (uintptr_t)method, true, describe_builtin,
                  callable);
}
