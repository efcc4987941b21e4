// Waits that do not retry, between bursts of work, so that interrupts keep falling near the system calls.
#include "common.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

FRAME int wait_once(int round, int epoll) {
    struct timespec time = {0, 200000};
    int result = round % 64 == 0   ? poll(NULL, 0, 1)
                 : round % 64 == 1 ? epoll_wait(epoll, &(struct epoll_event){0}, 1, 1)
                 : round % 3 == 0  ? select(0, NULL, NULL, NULL, &(struct timeval){0, 200})
                 : round % 3 == 1  ? ppoll(NULL, 0, &time, NULL)
                                   : nanosleep(&time, NULL);
    NO_TAIL_CALL();
    return result;
}

// Returns how many waits failed or were short.
FRAME int disturbed_waits(int rounds) {
    int epoll = epoll_create1(0), disturbed = 0;
    for (int round = 0; round < rounds; round++) {
        count_to(300000 + round % 101 * 3000);
        double start = now();
        disturbed += wait_once(round, epoll) != 0 || now() - start < 200e-6;
    }
    close(epoll);
    return disturbed;
}

int main(void) { return printf("%d\n", disturbed_waits(2000)) < 0; }
