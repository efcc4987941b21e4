// Runs a script in three runtimes, one after the other, and prints nothing of its own.
#include <Python.h>

int main(int count, char **arguments) {
    for (int i = 0; i < 3 && count == 2; i++) {
        Py_Initialize();
        if (PyRun_SimpleString(arguments[1]) < 0 || Py_FinalizeEx() < 0) return 1;
    }
    return 0;
}
