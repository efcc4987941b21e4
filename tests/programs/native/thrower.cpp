// A library that throws and catches, for the soak to load and unload.
#include <stdexcept>

extern "C" int throw_and_catch(int times) {
    int caught = 0;
    for (int i = 0; i < times; i++) {
        try {
            throw std::runtime_error("thrown");
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    return caught;
}
