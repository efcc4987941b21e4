// A handler like cprof's finds each kind of call put back to its start, with a signal of the program's pending.
#include "unit.h"

#include "platform/linux/restart.h"
#include "platform/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int pipe_ends[2];
static bool data_comes;

static void programs_handler(__attribute__((unused)) int number) {}

static void our_handler(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, void *context) {
    raise(SIGUSR1);
    if (data_comes) assert_int_equal(write(pipe_ends[1], "", 1), 1);
    cp_call_end_for_pending_signal(context, SIGURG);
}

static void *signal_main_thread_in_its_wait(void *unused) {
    cp_thread_files files = CP_NO_THREAD_FILES;
    for (cp_blocked_at at; cp_thread_locate(getpid(), &files, &at) != CP_THREAD_BLOCKED;) usleep(1000);
    cp_thread_files_close(&files);
    usleep(20000);
    tgkill(getpid(), getpid(), SIGURG);
    return unused;
}

static void prepare(void) {
    struct sigaction ours = {.sa_sigaction = our_handler, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&ours.sa_mask);
    sigaction(SIGURG, &ours, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = programs_handler}, NULL);
    alarm(20); // a call that starts again waits for ever
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, signal_main_thread_in_its_wait, NULL), 0);
    pthread_detach(thread);
}

#define ASSERT_ENDED(call) (prepare(), assert_int_equal(call, -1), assert_int_equal(errno, EINTR))

TEST(transfers_that_wait_are_ended) {
    static char bytes[1 << 16];
    int sockets[2];
    assert_int_equal(pipe(pipe_ends) | socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    ASSERT_ENDED(read(pipe_ends[0], bytes, 1));
    ASSERT_ENDED(recv(sockets[0], bytes, 1, 0));
    ASSERT_ENDED(splice(pipe_ends[0], NULL, sockets[0], NULL, 1, 0));
    while (send(sockets[0], bytes, sizeof bytes, MSG_DONTWAIT) > 0) continue;
    ASSERT_ENDED(send(sockets[0], bytes, 1, 0));
    ASSERT_ENDED(write(sockets[0], bytes, 1));
}

TEST(waits_for_locks_and_children_are_ended) {
    sem_t never;
    sem_init(&never, 0, 0);
    ASSERT_ENDED(sem_wait(&never));

    int holder = open("/proc/self/exe", O_RDONLY), other = open("/proc/self/exe", O_RDONLY);
    assert_int_equal(flock(holder, LOCK_EX), 0);
    ASSERT_ENDED(flock(other, LOCK_EX));

    pid_t child = fork();
    if (child == 0) _exit((int)sleep(20));
    ASSERT_ENDED(waitpid(child, NULL, 0));
    ASSERT_ENDED(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED));
    kill(child, SIGKILL);
}

TEST(a_call_that_need_not_wait_goes_ahead) {
    assert_int_equal(pipe(pipe_ends), 0);
    data_comes = true;
    prepare();
    assert_int_equal(read(pipe_ends[0], &(char){0}, 1), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_that_wait_are_ended),
        cmocka_unit_test(waits_for_locks_and_children_are_ended),
        cmocka_unit_test(a_call_that_need_not_wait_goes_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
