// long_calls MILLISECONDS PAUSE: system calls of about that length, as much work of its own, and then a pause.
// Prints the calls' share of the CPU time.
#include "common.h"

#include <sys/random.h>
#include <unistd.h>

static char bytes[32 << 20];

FRAME double call(size_t size) {
    double start = cpu_now();
    CHECK(getrandom(bytes, size, 0) > 0);
    return cpu_now() - start;
}

FRAME void work(double seconds) { spin(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    double length = strtod(argv[1], NULL) / 1e3, pause = strtod(argv[2], NULL) / 1e3, size = 1 << 18, in_calls = 0;
    while (in_calls < 1) {
        double took = call((size_t)size);
        in_calls += took;
        size *= length / took;
        if (size > sizeof bytes) size = sizeof bytes;
        work(took * (0.5 + drand48())); // out of step with the ticks
        if (pause > 0) usleep((useconds_t)(pause * (1e6 + drand48() * 4e5)));
    }
    printf("%f\n", in_calls / cpu_now());
    return 0;
}
