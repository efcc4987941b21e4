// Throws all the time, and says whose unwinder it is using.
#include "common.h"

#include <dlfcn.h>
#include <stdexcept>

namespace shapes {
template <typename T> struct Thrower {
    FRAME void raise(T depth) { // NOLINT(misc-no-recursion)
        if (!depth) throw std::runtime_error("thrown");
        raise(depth - 1);
        NO_TAIL_CALL();
    }
};
} // namespace shapes

int main() {
    long thrown = 0, caught = 0;
    for (double end = cpu_now() + 0.4; cpu_now() < end;) {
        try {
            thrown++;
            shapes::Thrower<int>().raise(5);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    CHECK(thrown == caught);
    Dl_info unwinder;
    dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &unwinder);
    printf("%s %d\n", unwinder.dli_fname, dlsym(RTLD_DEFAULT, "_Ux86_64_step") || dlsym(RTLD_DEFAULT, "cp_now"));
}
