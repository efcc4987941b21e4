// A context keeps its variables in a trie that is never changed, only replaced. Each level takes 5 bits of the hash.
#include "pages.h"

#include "objects.h"
#include "walker.h"

#include <stdatomic.h>

enum { LEVEL_BITS = 5, MAX_LEVELS = 8, MAX_COLLISIONS = 16 };

// A full node has one child for each value of its bits. The others have pairs: a key and its value, or no key and a
// child. The bitmap says which pairs there are, except in a node for keys with equal hashes.
typedef struct {
    PyVarObject head;
    uint32_t bitmap;
    uintptr_t pairs[];
} sparse_node;

static _Atomic uintptr_t variable;
static uint32_t variable_hash;
static PyTypeObject *bitmap_node_type;

void cp_python_walker_follow_pages(PyObject *context_var) {
    PyObject *empty = PyContext_New();
    if (!empty) {
        PyErr_WriteUnraisable(context_var);
        return;
    }
    bitmap_node_type = Py_TYPE(((PyContext *)empty)->ctx_vars->h_root);
    Py_DECREF(empty);
    uint64_t hash = (uint64_t)PyObject_Hash(context_var);
    variable_hash = CP_MIN((uint32_t)(hash ^ hash >> 32), UINT32_MAX - 1);
    variable = (uintptr_t)Py_NewRef(context_var);
}

static uintptr_t find_value(cp_memory *memory, uintptr_t node, uintptr_t key) {
    uint32_t hash = variable_hash;
    for (int level = 0; node && level < MAX_LEVELS; level++, hash >>= LEVEL_BITS) {
        uint32_t branch = hash % (1 << LEVEL_BITS);
        uintptr_t pair[2], pairs = node + offsetof(sparse_node, pairs);
        sparse_node head;
        if (!cp_read(memory, node, &head, sizeof head)) break;
        if (head.head.ob_base.ob_type == bitmap_node_type) {
            size_t index = (size_t)__builtin_popcount(head.bitmap & ((1U << branch) - 1));
            if (!(head.bitmap >> branch & 1) || !cp_read(memory, pairs + index * sizeof pair, pair, sizeof pair)) break;
            if (pair[0]) return pair[0] == key ? pair[1] : 0;
            node = pair[1];
        } else if (!FIELD(memory, (uintptr_t)head.head.ob_base.ob_type, PyTypeObject, tp_itemsize)) {
            node = cp_read_word(memory, node + sizeof(PyObject) + branch * sizeof(void *));
        } else {
            for (Py_ssize_t i = 0; i < CP_MIN(head.head.ob_size / 2, MAX_COLLISIONS); i++)
                if (cp_read(memory, pairs + i * sizeof pair, pair, sizeof pair) && pair[0] == key) return pair[1];
            break;
        }
    }
    return 0;
}

uint64_t cp_py_page_in(cp_memory *memory, uintptr_t context) {
    uintptr_t key = variable;
    if (!key || !context) return 0;
    uintptr_t root = POINTER(memory, POINTER(memory, context, PyContext, ctx_vars), PyHamtObject, h_root);
    uintptr_t value = find_value(memory, root, key);
    return value ? cp_py_unsigned(memory, value) : 0;
}
