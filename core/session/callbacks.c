// A session's worker thread, which carries out asynchronous calls in order and runs all callbacks.
#include "session/session.h"

#include "base/output.h"
#include "export/export.h"

#include <stdlib.h>

struct cp_job {
    cp_job *next;
    enum { START, STOP, FLUSH, PROFILE, SAVE } kind;
    cprof_done_callback *done;
    cprof_profile_callback *profile_done;
    void *user;
    uint32_t timeout_ms;
    uint64_t from;
    char *path;
};

static _Thread_local cprof_session *working_for;
static _Thread_local bool in_callback;

bool cp_in_session_callback(void) { return in_callback; }

cprof_status cp_session_begin_call(cprof_session *session) {
    CP_REQUIRE(session);
    if (in_callback)
        return cp_fail(CPROF_ERROR_STATE, "a blocking call cannot be made from a callback; use its _async form");
    cprof_status status = CPROF_OK;
    pthread_mutex_lock(&session->lock);
    for (uint64_t earlier = session->worker.queued;
         !working_for && status == CPROF_OK && session->worker.carried_out < earlier;)
        status = cp_wait_a_little(&session->changed, &session->lock, UINT64_MAX);
    pthread_mutex_unlock(&session->lock);
    return status;
}

static cprof_status carry_out(cprof_session *session, const cp_job *job, cprof_profile **profile) {
    if (job->kind == START) return cprof_session_start(session);
    if (job->kind == STOP) return cprof_session_stop(session);
    if (job->kind == FLUSH) return cprof_session_flush(session, job->timeout_ms);
    CP_TRY(cp_session_snapshot(session, job->from, NULL, NULL, profile));
    return job->kind == SAVE ? cprof_profile_save(*profile, job->path) : CPROF_OK;
}

// The session's lock is held on entry and on return, here and in run_job.
static void run_stop_callbacks(cprof_session *session) {
    for (; session->worker.stops_due; session->worker.stops_due--) {
        cprof_stop_callback *callback = session->on_stop;
        void *user = session->on_stop_user;
        pthread_mutex_unlock(&session->lock);
        in_callback = true;
        if (callback) callback(session, user);
        in_callback = false;
        pthread_mutex_lock(&session->lock);
    }
}

static void run_job(cprof_session *session, cp_job *job) {
    pthread_mutex_unlock(&session->lock);
    cprof_profile *profile = NULL;
    cprof_status status = carry_out(session, job, &profile);
    char cause[CP_ERROR_SIZE];
    snprintf(cause, sizeof cause, "%s", cprof_last_error());
    pthread_mutex_lock(&session->lock);
    session->worker.carried_out++;
    pthread_cond_broadcast(&session->changed);
    run_stop_callbacks(session); // so that whoever awaits a stop finds that its callback has run
    pthread_mutex_unlock(&session->lock);
    if (status != CPROF_OK) cp_fail(status, "%s", cause);
    in_callback = true;
    if (job->done) job->done(session, status, job->user);
    if (job->profile_done) job->profile_done(session, status, profile, job->user);
    in_callback = false;
    if (!job->profile_done) cprof_profile_destroy(profile);
    free(job->path);
    free(job);
    pthread_mutex_lock(&session->lock);
}

static void work(void *pointer) {
    cprof_session *session = working_for = pointer;
    cp_worker *worker = &session->worker;
    pthread_mutex_lock(&session->lock);
    for (bool stopped = false;;) {
        run_stop_callbacks(session);
        cp_job *job = worker->jobs;
        if (job) {
            worker->jobs = job->next;
            run_job(session, job);
            stopped = false;
        } else if (!worker->dismissed) {
            pthread_cond_wait(&session->changed, &session->lock);
        } else if (!stopped) {
            pthread_mutex_unlock(&session->lock);
            cp_session_stop_now(session, NULL);
            pthread_mutex_lock(&session->lock);
            stopped = true;
        } else {
            break;
        }
    }
    bool frees = worker->frees_session;
    pthread_mutex_unlock(&session->lock);
    if (!frees) return;
    pthread_detach(pthread_self());
    cp_session_free(session);
}

// With the session's lock held.
static cprof_status ensure_worker(cprof_session *session) {
    cp_worker *worker = &session->worker;
    if (worker->started) return CPROF_OK;
    worker->service = (cp_service){"cprof callbacks", work, session, .for_callbacks = true};
    CP_TRY(cp_service_start(&worker->service));
    worker->started = true;
    return CPROF_OK;
}

bool cp_session_hand_to_worker(cprof_session *session) {
    cp_worker *worker = &session->worker;
    pthread_mutex_lock(&session->lock);
    bool started = worker->started, again = worker->dismissed;
    worker->dismissed = true;
    // A callback cannot wait for callbacks.
    if (!again) worker->frees_session = in_callback;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
    if (!started || again || in_callback) return started;
    cp_service_join(&worker->service);
    cp_session_free(session);
    return true;
}

void cp_session_note_stop(void *pointer) {
    cprof_session *session = pointer;
    pthread_mutex_lock(&session->lock);
    session->worker.stops_due += session->on_stop != NULL;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->lock);
}

cprof_status cprof_session_set_stop_callback(cprof_session *session, cprof_stop_callback *callback, void *user) {
    CP_REQUIRE(session);
    pthread_mutex_lock(&session->lock);
    cprof_status status = callback ? ensure_worker(session) : CPROF_OK;
    if (status == CPROF_OK) session->on_stop = callback, session->on_stop_user = user;
    pthread_mutex_unlock(&session->lock);
    return status;
}

static cprof_status queue(cprof_session *session, cp_job wanted) {
    CP_REQUIRE(session);
    cp_job *job = malloc(sizeof *job);
    pthread_mutex_lock(&session->lock);
    cprof_status status = job ? ensure_worker(session) : cp_out_of_memory();
    if (job && status == CPROF_OK) {
        cp_job **last = &session->worker.jobs;
        while (*last) last = &(*last)->next;
        *job = wanted;
        *last = job;
        session->worker.queued++;
        pthread_cond_broadcast(&session->changed);
    } else {
        free(job);
        free(wanted.path);
    }
    pthread_mutex_unlock(&session->lock);
    return status;
}

cprof_status cprof_session_start_async(cprof_session *session, cprof_done_callback *done, void *user) {
    return queue(session, (cp_job){.kind = START, .done = done, .user = user});
}

cprof_status cprof_session_stop_async(cprof_session *session, cprof_done_callback *done, void *user) {
    return queue(session, (cp_job){.kind = STOP, .done = done, .user = user});
}

cprof_status cprof_session_flush_async(cprof_session *session, uint32_t timeout_ms, cprof_done_callback *done,
                                       void *user) {
    return queue(session, (cp_job){.kind = FLUSH, .done = done, .user = user, .timeout_ms = timeout_ms});
}

cprof_status cprof_session_profile_async(cprof_session *session, cprof_profile_callback *done, void *user) {
    return queue(session, (cp_job){.kind = PROFILE, .profile_done = done, .user = user});
}

cprof_status cprof_session_save_async(cprof_session *session, const char *path, uint64_t last_ns,
                                      cprof_done_callback *done, void *user) {
    CP_REQUIRE(session);
    CP_REQUIRE(path);
    CP_TRY(cp_export_check_suffix(path));
    cp_run *run = cp_session_hold_run(session);
    uint64_t end = run && run->controller.phase == CP_CONTROLLER_STOPPED ? run->controller.archive.end : cp_now();
    cp_run_release(run);
    cp_job job = {.kind = SAVE, .done = done, .user = user, .from = last_ns && last_ns < end ? end - last_ns : 0};
    return (job.path = cp_absolute_path(path)) ? queue(session, job) : cp_out_of_memory();
}
