// Threads' data and clocks, safe reading, and the sharing out of time.
#include "unit.h"

#include "base/map.h"
#include "base/values.h"
#include "platform/memory.h"
#include "platform/platform.h"
#include "sampler/ledger.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    sem_t ready, leave;
    int64_t tid;
    uintptr_t frame;
} visitor;

static void *work_then_wait(void *pointer) {
    visitor *self = pointer;
    self->tid = cp_thread_id();
    self->frame = (uintptr_t)__builtin_frame_address(0);
    for (uint64_t cpu = 0; cpu < 20 * CP_MILLISECOND;) cprof_thread_cpu_time_ns(0, &cpu);
    sem_post(&self->ready);
    sem_wait(&self->leave);
    return NULL;
}

TEST(another_threads_clock_stack_and_position_are_found_without_its_help) {
    visitor other;
    pthread_t thread;
    sem_init(&other.ready, 0, 0);
    sem_init(&other.leave, 0, 0);
    pthread_create(&thread, NULL, work_then_wait, &other);
    sem_wait(&other.ready);

    uint64_t cpu;
    assert_int_equal(cprof_thread_cpu_time_ns(other.tid, &cpu), CPROF_OK);
    assert_in_range(cpu, 20 * CP_MILLISECOND, 40 * CP_MILLISECOND);
    cp_thread_data data;
    cp_thread_data_find(&data, other.tid);
    assert_int_equal(data.handle, thread);
    assert_true(cp_thread_data_covers(&data, other.frame));
    assert_false(cp_thread_data_covers(&data, (uintptr_t)__builtin_frame_address(0)));
    cp_thread_files files = CP_NO_THREAD_FILES;
    cp_blocked_at at;
    while (cp_thread_locate(other.tid, &files, &at) != CP_THREAD_BLOCKED) usleep(1000);
    assert_in_range(at.sp, other.frame - 4096, other.frame);
    cp_thread_files_close(&files);

    sem_post(&other.leave);
    pthread_join(thread, NULL);
    while (cprof_thread_cpu_time_ns(other.tid, &cpu) == CPROF_OK) usleep(1000);
    assert_int_equal(cprof_thread_cpu_time_ns(getppid(), &cpu), CPROF_ERROR_UNSUPPORTED);
}

static void check_reading(cp_memory *memory) {
    enum { PAGE = CP_MEMORY_PAGE };
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), found[8];
    memcpy(pages + PAGE - 4, "spanning", sizeof found);
    mprotect(pages + 2 * PAGE, PAGE, PROT_NONE);
    cp_memory_begin_pass(memory);
    assert_true(cp_read(memory, (uintptr_t)pages + PAGE - 4, found, sizeof found));
    assert_memory_equal(found, "spanning", sizeof found);
    uintptr_t wild[] = {0, 8, (uintptr_t)pages + 2 * PAGE - 4, UINTPTR_MAX - 3, UINT64_C(0xdead000000000000)};
    for (size_t i = 0; i < CP_COUNT(wild); i++) assert_false(cp_read(memory, wild[i], found, sizeof found));
    munmap(pages, 3 * PAGE);
    cp_memory_begin_pass(memory);
    assert_false(cp_read_fresh(memory, (uintptr_t)pages, found, sizeof found));
}

TEST(wild_pointers_fail_to_read_and_never_fault) {
    cp_memory memory = {0};
    check_reading(&memory);
    assert_true(cp_memory_open_copying(&memory, CP_MEMORY_SLOTS));
    check_reading(&memory);
    cp_memory_close(&memory);
}

// A thread that is in the kernel for the last 30% of each 700 us, sampled as the triggers would.
TEST(kernel_time_goes_to_kernel_samples_and_the_total_is_exact) {
    const uint64_t period = 1321 * CP_MICROSECOND, tick = 4001 * CP_MICROSECOND, total = 20 * CP_SECOND;
    cp_ledger ledger = {.grain = 16 * CP_MICROSECOND};
    uint64_t shares[2] = {0};
    for (uint64_t fine = period, ticked = tick, cpu; (cpu = CP_MIN(fine, ticked)) < total;) {
        bool in_kernel = cpu / CP_MICROSECOND % 700 >= 490, is_fine = cpu == fine;
        *(is_fine ? &fine : &ticked) += is_fine ? period : tick;
        cp_cause cause = is_fine ? CP_CAUSE_PERIOD : in_kernel ? CP_CAUSE_KERNEL_TICK : CP_CAUSE_USER_TICK;
        if (!is_fine || !in_kernel) shares[in_kernel] += cp_ledger_running(&ledger, cause, cpu, period).cpu;
    }
    shares[true] += cp_ledger_unclaimed(&ledger, total, period);
    assert_in_range(shares[true], total * 29 / 100, total * 31 / 100);
    assert_int_equal(shares[0] + shares[1] + cp_ledger_running(&ledger, CP_CAUSE_TICK, total, 0).cpu, total);
}

TEST(a_tick_that_is_taken_late_stands_for_its_own_time) {
    const uint64_t ms = CP_MILLISECOND, tick = 4 * ms;
    const cp_ledger ledger = {.grain = CP_MICROSECOND, .cpu = 100 * ms};
    assert_int_equal(cp_ledger_reach_of_tick(&ledger, 107 * ms, tick, tick), 104 * ms);
    assert_int_equal(cp_ledger_reach_of_tick(&ledger, 101 * ms, tick, tick), 101 * ms); // never ahead of the clock
    assert_int_equal(cp_ledger_reach_of_tick(&ledger, 120 * ms, tick, tick), 116 * ms); // nor far behind it
    assert_int_equal(cp_ledger_reach_of_tick(&ledger, 107 * ms, 0, tick), 107 * ms);
}

TEST(queued_time_goes_to_running_samples_and_the_rest_to_waits) {
    const uint64_t ms = CP_MILLISECOND;
    cp_ledger ledger = {.grain = CP_MICROSECOND};
    cp_ledger_note_queued(&ledger, 10 * ms, 2 * ms, 3 * ms, true);
    cp_share waiting = cp_ledger_waiting(&ledger, 10 * ms, 2 * ms);
    cp_share running = cp_ledger_running(&ledger, CP_CAUSE_TICK, 2 * ms, 0);
    assert_true(waiting.wall == 5 * ms && waiting.cpu == 0);
    assert_true(running.wall == 5 * ms && running.cpu == 2 * ms);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_threads_clock_stack_and_position_are_found_without_its_help),
        cmocka_unit_test(wild_pointers_fail_to_read_and_never_fault),
        cmocka_unit_test(kernel_time_goes_to_kernel_samples_and_the_total_is_exact),
        cmocka_unit_test(a_tick_that_is_taken_late_stands_for_its_own_time),
        cmocka_unit_test(queued_time_goes_to_running_samples_and_the_rest_to_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
