#include "platform/service.h"

#include "base/error.h"
#include "base/values.h"
#include "platform/linux/clocks.h"
#include "platform/linux/wake.h"
#include "platform/sandbox.h"
#include "platform/platform.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_THREADS = 1024, STARTING = -1 };

// An entry outlasts its thread a little, as the system's list of threads does.
static struct {
    _Atomic int64_t tid;
    _Atomic uint64_t ended;
} own[MAX_THREADS];
static atomic_int running, starting;
atomic_bool cp_own_threads_ever_ran;
static bool under_thread_sanitizer;
// Not the default, which follows the program's stack limit, however small or large.
static size_t stack_size = 8 << 20;
static pthread_key_t main_key;
static atomic_bool main_has_left, keeper_started;
static pthread_mutex_t fork_guard = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool fork_guarded;

static bool has_expired(size_t index, uint64_t grace) {
    return own[index].ended && cp_now() - own[index].ended > grace;
}

static bool reserve_entry(size_t *index) {
    for (*index = 0; *index < MAX_THREADS; ++*index) {
        int64_t tid = own[*index].tid;
        bool vacant = !tid || (tid > 0 && has_expired(*index, 0) && !cp_thread_lives(tid));
        if (!vacant || !atomic_compare_exchange_strong(&own[*index].tid, &tid, STARTING)) continue;
        own[*index].ended = 0;
        return true;
    }
    return false;
}

bool cp_is_own_thread(int64_t tid) {
    for (size_t i = 0; i < MAX_THREADS && own[i].tid; i++)
        if (own[i].tid == tid && !has_expired(i, CP_SECOND)) return true;
    return false;
}

bool cp_own_threads_starting(void) { return starting > 0; }
bool cp_service_possible_after_fork(void) { return !under_thread_sanitizer; }
int cp_own_thread_count(void) { return running; }

// A sanitized build keeps the standard descriptors, for its reports.
#ifdef __SANITIZE_ADDRESS__
enum { FIRST_CLOSED = STDERR_FILENO + 1 };
#else
enum { FIRST_CLOSED = 0 };
#endif

static bool leave_shared_table(void) {
    enum { CLOSE_AND_UNSHARE = 2 };
    if (cp_call_is_allowed(SYS_close_range) && syscall(SYS_close_range, FIRST_CLOSED, ~0u, CLOSE_AND_UNSHARE) == 0)
        return true;
    if (!cp_call_is_allowed(SYS_unshare) || syscall(SYS_unshare, CLONE_FILES) != 0) return false;
    close(FIRST_CLOSED); // makes room for the listing
    DIR *copies = opendir("/proc/thread-self/fd");
    for (const struct dirent *entry; copies && (entry = readdir(copies));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= FIRST_CLOSED && fd != dirfd(copies)) close(fd);
    }
    if (copies) closedir(copies);
    return true;
}

static void *run_service(void *pointer) {
    cp_service *service = pointer;
    size_t registration = service->registration;
    own[registration].tid = cp_thread_id();
    starting--;
    prctl(PR_SET_NAME, service->name);
    // Whatever a library prints must not land in a socket or file of ours.
    if (!service->for_callbacks && !under_thread_sanitizer && leave_shared_table())
        for (int i = FIRST_CLOSED; i <= STDERR_FILENO; i++) open("/", O_PATH | O_CLOEXEC);
    service->tid = cp_thread_id();
    service->run(service->argument);
    own[registration].ended = cp_now();
    running--;
    return NULL;
}

// glibc ends a process when its last thread does, and counts ours. So once the main thread has left, this one stands in
// for the program's last thread: it has the program's descriptors, which exit needs to flush its files.
static void outlive_program(__attribute__((unused)) void *unused) {
    for (cp_process_info info; cp_process_inspect(getpid(), &info); usleep(10000))
        if (info.ended && info.threads - 1 <= running) exit(0);
}

static cp_service keeper = {.name = "cprof keeper", .run = outlive_program, .for_callbacks = true};

static void start_keeper(void) {
    if (!atomic_exchange(&keeper_started, true)) cp_service_start(&keeper);
}

static void main_thread_left(__attribute__((unused)) void *unused) {
    main_has_left = true;
    if (running) start_keeper();
}

static void watch_main_thread(void) {
    if (cp_thread_id() == getpid() && !main_has_left) pthread_setspecific(main_key, &main_key);
}

cprof_status cp_service_start(cp_service *service) {
    service->tid = 0;
    if (!cp_sandbox_allows_threads())
        return cp_fail(CPROF_ERROR_UNSUPPORTED, "a seccomp filter kills on system calls that cprof needs");
    if (!reserve_entry(&service->registration)) return cp_fail(CPROF_ERROR_STATE, "too many sessions at once");
    watch_main_thread();
    if (main_has_left && service != &keeper) start_keeper();
    cp_own_threads_ever_ran = true;
    running++;
    starting++;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    int error = pthread_create(&service->thread, &attributes, run_service, service);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) return CPROF_OK;
    own[service->registration].ended = 1;
    own[service->registration].tid = INT32_MAX;
    running--;
    starting--;
    return cp_fail(CPROF_ERROR_IO, "cannot start a thread: %s", strerror(error));
}

void cp_service_join(cp_service *service) {
    pthread_join(service->thread, NULL);
    service->tid = 0;
}

void cp_service_wake(cp_service *service) {
    int64_t tid = service->tid;
    if (tid && cp_is_own_thread(tid)) syscall(SYS_tgkill, getpid(), (int)tid, CP_WAKE_SIGNAL);
}

bool cp_service_watch(int fd) {
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)cp_thread_id()};
    return fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, CP_WAKE_SIGNAL) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK) == 0;
}

static bool any_ready(struct pollfd *fds, size_t count) {
    int ready = poll(fds, count, 0);
    // It refuses more descriptors than the program's limit, which may have been lowered. Then all are worth a try.
    for (size_t i = 0; ready < 0 && i < count; i++) fds[i].revents = fds[i].events;
    return ready > 0;
}

// Not a poll on a signalfd, which every signal to the process would wake, each sample's included.
void cp_service_wait(struct pollfd *fds, size_t count, uint64_t deadline) {
    uint64_t now = cp_now(), wake = UINT64_C(1) << (CP_WAKE_SIGNAL - 1);
    if (any_ready(fds, count) || deadline <= now) return;
    struct timespec timeout = cp_timespec(CP_MIN(deadline - now, 3600 * CP_SECOND));
    if (syscall(SYS_rt_sigtimedwait, &wake, NULL, &timeout, sizeof wake) > 0) any_ready(fds, count);
}

void cp_fork_guard_enter(void) { pthread_mutex_lock(&fork_guard); }
void cp_fork_guard_leave(void) { pthread_mutex_unlock(&fork_guard); }

// Bounded, since the guard's holder may be waiting for a lock of the thread that forks.
static void before_fork(void) {
    struct timespec deadline = cp_timespec(cp_unix_now() + CP_SECOND);
    fork_guarded = pthread_mutex_timedlock(&fork_guard, &deadline) == 0;
}

static void after_fork_in_parent(void) {
    if (fork_guarded) cp_fork_guard_leave();
}

static void after_fork_in_child(void) {
    pthread_mutex_init(&fork_guard, NULL);
    for (size_t i = 0; i < MAX_THREADS && own[i].tid; i++) own[i].tid = 0;
    running = 0;
    starting = 0;
    main_has_left = false;
    keeper_started = false;
    watch_main_thread();
}

// glibc takes the program's thread-local variables out of each stack.
static int make_room_for_variables(struct dl_phdr_info *module, __attribute__((unused)) size_t size,
                                   __attribute__((unused)) void *unused) {
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_TLS) stack_size += module->dlpi_phdr[i].p_memsz;
    return 0;
}

// First, so that in a child this runs before the handlers that start threads.
__attribute__((constructor(101))) static void set_up(void) {
    // It would report races between descriptor tables, and ends a forked child that starts a thread.
    under_thread_sanitizer = dlsym(RTLD_DEFAULT, "__tsan_init") != NULL;
    dlerror();
    dl_iterate_phdr(make_room_for_variables, NULL);
    pthread_key_create(&main_key, main_thread_left);
    watch_main_thread();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void cp_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool cp_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline) {
    struct timespec until = cp_timespec(deadline);
    return pthread_cond_timedwait(condition, mutex, &until) != ETIMEDOUT;
}
