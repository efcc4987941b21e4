// Runs one session again and again, each time failing the allocations of another of cprof's call sites.
// The program must always reach its end, and a profile must be whole or say that it is not.
#include "common.h"

#include "base/map.h"
#include "profile/profile.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

enum { MAX_SITES = 4096, MARKERS = 20 };

// Shared with the children. A site is an allocation's innermost three frames in cprof.
static struct {
    uint64_t sites[MAX_SITES], failing;
    size_t count, failures;
    int lock;
} * trial;
static _Thread_local bool inside;

static bool is_in(void *address, const char *library) {
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 && strstr(found.dlfo_link_map->l_name, library);
}

static __attribute__((noinline)) bool fails(void) {
    if (!trial || inside) return false;
    inside = true;
    void *frames[12];
    int count = backtrace(frames, 12), first = 2;
    while (first < count && is_in(frames[first], "libc.so")) first++;
    bool ours = first + 3 <= count && is_in(frames[first], "libcprof");
    uint64_t site = ours ? cp_hash(0, frames + first, 3 * sizeof *frames) : 0;
    inside = false;
    if (!site) return false;
    while (!trial->failing && __atomic_exchange_n(&trial->lock, 1, __ATOMIC_ACQUIRE)) continue;
    if (!trial->failing) {
        size_t known = 0;
        while (known < trial->count && trial->sites[known] != site) known++;
        if (known == trial->count && known < MAX_SITES) trial->sites[trial->count++] = site;
        __atomic_store_n(&trial->lock, 0, __ATOMIC_RELEASE);
    }
    if (site != trial->failing) return false;
    trial->failures++;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size) { return fails() ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return fails() ? NULL : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return fails() ? NULL : __libc_realloc(old, size); }

static void *work(void *unused) {
    static char long_text[1000] = "x";
    cprof_thread_register("worker");
    cprof_page page = cprof_page_begin("page", NULL, 0);
    for (int i = 0; i < MARKERS / 2; i++) {
        cprof_span *span = cprof_span_begin_with(
            &(cprof_marker){"span", long_text, "db", cprof_flow_new(), .stack = true, .text_size = sizeof long_text});
        spin(0.0005);
        usleep(i ? 0 : 3000);
        cprof_mark("mark");
        cprof_counter("counter", i);
        cprof_span_end(span);
    }
    cprof_page_end(page);
    return unused;
}

static void check(cprof_profile *profile) {
    char *report = NULL;
    if (cprof_profile_report(profile, &report) == CPROF_OK) CHECK(report && *report);
    free(report);
    if (!profile->problems.count) CHECK(profile->markers.count == MARKERS && profile->stats.cpu > 4000000);
    cprof_profile_save(profile, "saved.cprof");
    cprof_profile_destroy(profile);
}

static void scenario(void) {
    static const char *const options[] = {"flush_timeout=0.5 categories=-net", "flush_timeout=0.5 output=out.cprof"};
    cprof_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
        if (sessions[i] && cprof_session_configure(sessions[i], options[i]) == CPROF_OK)
            cprof_session_start(sessions[i]);
    }
    cprof_marker_type_define("type", "label", &(cprof_field){"key"}, 1, &(cprof_marker_type){0});
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
    for (int i = 0; i < 2 && sessions[i]; i++) {
        cprof_profile *profile;
        cprof_session_flush_async(sessions[i], 0, NULL, NULL);
        if (cprof_session_stop(sessions[i]) == CPROF_OK &&
            cprof_session_profile(sessions[i], NULL, NULL, &profile) == CPROF_OK)
            check(profile);
        cprof_session_destroy(sessions[i]);
    }
}

static bool survives(void) {
    int status;
    pid_t child = fork();
    if (!child) {
        alarm(20);
        scenario();
        exit(0);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(void) {
    backtrace(&(void *){0}, 1); // it allocates when first used
    trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(survives() && survives());
    size_t starved = 0, died = 0;
    for (size_t i = 0; i < trial->count; i++) {
        trial->failing = trial->sites[i];
        trial->failures = 0;
        if (!survives()) died++, fprintf(stderr, "site %zu\n", i);
        starved += trial->failures > 0;
    }
    printf("%zu %zu\n", starved, died);
    return 0;
}
