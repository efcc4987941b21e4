// Profiles a part of a C program from inside, with markers.
//
//   cc -O2 session.c $(pkg-config --cflags --libs cprof) && ./a.out && cprof view jobs.cprof
#include <cprof.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cprof_status status) {
    if (status == CPROF_OK) return;
    fprintf(stderr, "%s\n", cprof_last_error());
    exit(1);
}

__attribute__((noinline)) static int count_primes(int limit) {
    int count = 0;
    for (int number = 2; number < limit; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor) divisor++;
        count += divisor * divisor > number;
    }
    return count;
}

static void run_job(cprof_flow job, int limit) {
    CPROF_END_FLOW_SPAN("job", job);
    cprof_counter("primes", count_primes(limit));
}

int main(void) {
    cprof_session *session = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    if (!session) check(CPROF_ERROR_MEMORY);
    check(cprof_session_configure(session, "rate=2000"));
    check(cprof_session_start(session));
    for (int limit = 100000; limit <= 500000; limit += 100000) {
        cprof_flow job = cprof_flow_new();
        cprof_field size = {.key = "limit", .type = CPROF_FIELD_INT, .value.integer = limit};
        cprof_mark_with(&(cprof_marker){.name = "enqueue", .flow = job, .fields = &size, .field_count = 1});
        run_job(job, limit);
    }
    check(cprof_session_stop(session));

    cprof_profile *profile;
    char *report;
    check(cprof_session_profile(session, NULL, NULL, &profile));
    check(cprof_profile_save(profile, "jobs.cprof"));
    check(cprof_profile_report(profile, &report));
    fputs(report, stdout);
    free(report);
    cprof_profile_destroy(profile);
    cprof_session_destroy(session);
    return 0;
}
