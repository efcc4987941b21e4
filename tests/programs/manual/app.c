// The C program that the manual's examples speak of.
#include <cprof.h>

int main(void) {
    CPROF_SPAN("main");
    return 0;
}
