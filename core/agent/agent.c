#include "agent/agent.h"

#include "base/error.h"
#include "base/values.h"
#include "agent/link.h"
#include "agent/preload.h"
#include "marker/categories.h"
#include "platform/service.h"
#include "platform/socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_LINKS = CP_MAX_TAPS + 8, MAX_PROBLEMS = 32 };

// The program's side of a link.
typedef struct {
    enum { VACANT, WANTED, OPEN, ADMITTED } state;
    uint64_t serial;
    int64_t joiner; // 0 for an invitation
    bool follows_children;
    uint64_t retry_until; // a link that fails before then is tried again
    uint64_t retry_at, retry_gap;
    char address[CP_ADDRESS_SIZE];
} membership;

static bool is_daemon(const char *address) { return *address == '/'; }

// What the program's threads share with the recorder.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pid_t pid;
    enum { ABSENT, RUNNING, LEAVING } thread;
    membership members[MAX_LINKS];
    size_t member_count; // none beyond these was ever used
    uint64_t joins;
    char failure[CP_ERROR_SIZE]; // of the latest join that failed
    char *problems[MAX_PROBLEMS];
    size_t problem_count;
    uint64_t clears_asked, clears_done;
    bool exiting, stepping_aside;
    const char *why_for_good; // if it is stepping aside never to come back
    int exit_status;
    uint64_t last_progress;
} shared = {PTHREAD_MUTEX_INITIALIZER};

static atomic_bool asked, pass_wanted;
static atomic_bool away; // from step_aside until come_back is through
static void run_agent(void *unused);
static cp_service service = {.name = "cprof recorder", .run = run_agent};

// The recorder's own.
typedef struct {
    cp_recording recording;
    cp_link links[MAX_LINKS];
    bool open[MAX_LINKS];
    size_t problems_sent;
    uint64_t next_retry;
} agent;

bool cp_agent_knows_process(void) { return shared.pid == getpid(); }

static void want_pass(void) {
    pass_wanted = true;
    cp_service_wake(&service);
}

static void ask(void) {
    asked = true;
    if (shared.thread == RUNNING) cp_service_wake(&service);
}

static void note_failure(void) { snprintf(shared.failure, sizeof shared.failure, "%s", cprof_last_error()); }

static bool is_leaving(void) { return shared.exiting || shared.stepping_aside; }

static void close_link(agent *self, size_t i) {
    cp_link_close(&self->links[i], &self->recording);
    self->open[i] = false;
    pthread_mutex_lock(&shared.lock);
    membership *member = &shared.members[i];
    if (self->links[i].rejoins) member->retry_until = cp_now() + 10 * CP_SECOND;
    member->state = cp_now() < member->retry_until && !is_leaving() ? WANTED : VACANT;
    member->retry_gap = is_daemon(member->address) ? CP_MIN(2 * member->retry_gap + 20 * CP_MILLISECOND, CP_SECOND)
                                                   : 2 * CP_MILLISECOND;
    member->retry_at = cp_now() + member->retry_gap;
    asked = true;
    pthread_mutex_unlock(&shared.lock);
}

// The lock is let go around the work, which may wait for the loader's, whose holder may in turn want ours.
#define UNLOCKED(work) (pthread_mutex_unlock(&shared.lock), (work), pthread_mutex_lock(&shared.lock))

static void open_link(agent *self, size_t i) {
    shared.members[i].state = OPEN;
    self->open[i] = true;
    if (cp_link_open(&self->links[i], shared.members[i].address) == CPROF_OK) return;
    note_failure();
    self->links[i].channel.closed = true;
}

static void clear_pages(agent *self) {
    for (size_t i = 0; i < self->recording.tap_count; i++)
        cp_recording_switch(&self->recording, self->recording.taps[i], CP_SWITCH_CLEAR_PAGES);
}

static void send_problems(agent *self) {
    for (; self->problems_sent < shared.problem_count; self->problems_sent++)
        cp_recording_problem(&self->recording, shared.problems[self->problems_sent], false);
}

static void step_off(agent *self, size_t i, const char *why_for_good) {
    bool recorded = self->links[i].tap;
    cp_link_finish(&self->links[i], &self->recording);
    if (recorded && why_for_good) cp_link_refuse(&self->links[i], why_for_good);
}

// Returns false when no link is left.
static bool answer_program(agent *self) {
    pthread_mutex_lock(&shared.lock);
    send_problems(self);
    for (uint64_t clears; (clears = shared.clears_asked) != shared.clears_done; shared.clears_done = clears)
        UNLOCKED(clear_pages(self));
    for (size_t i = 0; i < shared.member_count; i++) {
        if (shared.exiting && self->open[i])
            UNLOCKED(cp_link_say_goodbye(&self->links[i], &self->recording, shared.exit_status));
        if (shared.stepping_aside && self->open[i]) UNLOCKED(step_off(self, i, shared.why_for_good));
    }
    bool linked = false;
    self->next_retry = UINT64_MAX;
    for (size_t i = 0; i < shared.member_count; i++) {
        membership *member = &shared.members[i];
        if (member->state == WANTED && is_leaving()) member->state = VACANT;
        if (member->state == WANTED && cp_now() >= member->retry_at) open_link(self, i);
        if (member->state == WANTED) self->next_retry = CP_MIN(self->next_retry, member->retry_at);
        linked |= member->state != VACANT;
    }
    if (!linked) shared.thread = LEAVING;
    pthread_cond_broadcast(&shared.changed);
    pthread_mutex_unlock(&shared.lock);
    return linked;
}

static void accept_invitation(cp_text address);

static void serve_link(agent *self, size_t i) {
    cp_link *link = &self->links[i];
    bool admitted = link->admitted;
    // In this order, so that what the program reported before a flush or a stop comes before its answer.
    cp_channel_receive(&link->channel);
    pthread_mutex_lock(&shared.lock);
    send_problems(self);
    pthread_mutex_unlock(&shared.lock);
    cprof_status status = cp_link_serve(link, &self->recording, want_pass, accept_invitation);
    if (status == CPROF_OK && (admitted || !link->admitted)) return;
    cp_channel_send(&link->channel);
    if (status == CPROF_OK && link->tap) cp_sampler_expect(self->recording.sampler, shared.members[i].joiner);
    pthread_mutex_lock(&shared.lock);
    if (status == CPROF_OK) {
        membership *member = &shared.members[i];
        member->state = ADMITTED;
        member->retry_until = is_daemon(member->address) ? UINT64_MAX : 0;
        member->retry_gap = 0;
        member->follows_children = link->follows_children;
        self->problems_sent = 0;
    } else {
        note_failure();
    }
    asked = true;
    pthread_mutex_unlock(&shared.lock);
}

static void run_agent(__attribute__((unused)) void *unused) {
    agent state = {0}, *self = &state;
    asked = true;
    while (!atomic_exchange(&asked, false) || answer_program(self)) {
        uint64_t deadline = cp_recording_run(&self->recording, atomic_exchange(&pass_wanted, false));
        struct pollfd fds[MAX_LINKS];
        size_t polled[MAX_LINKS], count = 0;
        for (size_t i = 0; i < MAX_LINKS; i++) {
            if (!self->open[i]) continue;
            if (cp_channel_send(&self->links[i].channel))
                __atomic_fetch_add(&shared.last_progress, 1, __ATOMIC_RELAXED);
            if (cp_link_is_over(&self->links[i])) close_link(self, i);
            if (!self->open[i]) continue;
            polled[count] = i;
            fds[count++] = cp_channel_poll(&self->links[i].channel);
        }
        cp_service_wait(fds, count, asked ? 0 : CP_MIN(deadline, self->next_retry));
        if (cp_now() >= self->next_retry) asked = true;
        for (size_t i = 0; i < count; i++)
            if (fds[i].revents & ~POLLOUT) serve_link(self, polled[i]);
    }
}

static void reap_thread(void) {
    if (shared.thread != LEAVING) return;
    cp_service_join(&service);
    shared.thread = ABSENT;
}

static membership *find_member(const char *address) {
    for (membership *member = shared.members; member < shared.members + shared.member_count; member++)
        if (address ? member->state != VACANT && !strcmp(member->address, address) : member->state == VACANT)
            return member;
    return NULL;
}

static cprof_status add_member(const char *address, membership **added) {
    if (shared.exiting) return cp_fail(CPROF_ERROR_STATE, "the process is exiting");
    if (strlen(address) >= CP_ADDRESS_SIZE)
        return cp_fail(CPROF_ERROR_ARGUMENT, "the controller's address is too long");
    membership *member = find_member(NULL);
    if (!member && shared.member_count == MAX_LINKS) return cp_fail(CPROF_ERROR_STATE, "too many sessions at once");
    if (!member) member = &shared.members[shared.member_count++];
    reap_thread();
    if (shared.thread == ABSENT) CP_TRY(cp_service_start(&service));
    shared.thread = RUNNING;
    *member = (membership){WANTED, ++shared.joins, cp_thread_id(), .follows_children = true};
    strcpy(member->address, address);
    if (is_daemon(address)) member->retry_until = UINT64_MAX;
    snprintf(shared.failure, sizeof shared.failure, "the controller hung up");
    *added = member;
    ask();
    return CPROF_OK;
}

static void accept_invitation(cp_text invitation) {
    char address[CP_ADDRESS_SIZE];
    snprintf(address, sizeof address, "%.*s", (int)invitation.size, invitation.data);
    if (strncmp(address, CP_SOCKET_PREFIX, strlen(CP_SOCKET_PREFIX)) != 0) return;
    pthread_mutex_lock(&shared.lock);
    membership *member = NULL;
    if (!find_member(address)) add_member(address, &member);
    if (member) member->joiner = 0;
    pthread_mutex_unlock(&shared.lock);
}

static bool is_following_invitation(void) {
    for (membership *member = shared.members; member < shared.members + shared.member_count; member++)
        if (!member->joiner && (member->state == WANTED || member->state == OPEN)) return true;
    return false;
}

static void finish_at_exit(int status, __attribute__((unused)) void *unused) { cp_agent_finish(status); }
static void register_exit(void) { on_exit(finish_at_exit, NULL); }

static cprof_status join(const char *address, uint64_t timeout, bool until_connected) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_exit);
    CP_TRY(cp_sampler_prepare());
    uint64_t deadline = cp_now() + timeout;
    pthread_mutex_lock(&shared.lock);
    membership *member = find_member(address);
    cprof_status status = member ? CPROF_OK : add_member(address, &member);
    for (uint64_t serial = member ? member->serial : 0; member && status == CPROF_OK;) {
        if (member->serial != serial || member->state == VACANT)
            status = cp_fail(CPROF_ERROR_IO, "%s", shared.failure);
        else if ((member->state == ADMITTED && (!is_following_invitation() || cp_now() >= deadline)) ||
                 (until_connected && member->state != WANTED) || (is_daemon(address) && member->retry_gap))
            break;
        else if (!cp_condition_wait(&shared.changed, &shared.lock, deadline) && member->state != ADMITTED)
            status = cp_fail(CPROF_ERROR_TIMEOUT, "recording did not begin in time");
    }
    reap_thread();
    pthread_mutex_unlock(&shared.lock);
    return status;
}

cprof_status cp_agent_join(const char *address, uint64_t timeout) { return join(address, timeout, false); }

cprof_status cp_agent_stand_by(const char *socket, uint64_t timeout) {
    char address[CP_ADDRESS_SIZE];
    if (strlen(socket) > CP_LONGEST_SOCKET_PATH)
        return cp_fail(CPROF_ERROR_ARGUMENT, "a socket's path may have at most %d bytes", CP_LONGEST_SOCKET_PATH);
    snprintf(address, sizeof address, "%s:", socket);
    return join(address, timeout ? timeout : CP_JOIN_TIMEOUT, !timeout);
}

void cp_agent_wait_until_left(const char *address, uint64_t timeout) {
    uint64_t deadline = cp_now() + timeout;
    pthread_mutex_lock(&shared.lock);
    // While `asked`, the recorder has yet to find out whether it is still needed.
    while ((find_member(address) || (asked && shared.thread == RUNNING)) &&
           cp_condition_wait(&shared.changed, &shared.lock, deadline))
        continue;
    reap_thread();
    pthread_mutex_unlock(&shared.lock);
}

// For as long as the controllers keep reading.
static void see_recorder_off(void) {
    ask();
    for (uint64_t seen = UINT64_MAX, progress;
         (progress = __atomic_load_n(&shared.last_progress, __ATOMIC_RELAXED)) != seen; seen = progress) {
        uint64_t deadline = cp_now() + CP_SECOND;
        while (shared.thread == RUNNING && cp_condition_wait(&shared.changed, &shared.lock, deadline)) continue;
    }
}

void cp_agent_finish(int status) {
    if (away || !cp_agent_knows_process()) return;
    pthread_mutex_lock(&shared.lock);
    shared.exiting = true;
    shared.exit_status = status;
    see_recorder_off();
    pthread_mutex_unlock(&shared.lock);
}

// The controllers that a new recorder is to join. Not on the stack, which may be a small one.
static struct {
    char addresses[MAX_LINKS][CP_ADDRESS_SIZE];
    size_t count;
} remembered;

static void remember_controllers(bool for_child) {
    remembered.count = 0;
    for (membership *member = shared.members; member < shared.members + shared.member_count; member++)
        if (member->state != VACANT && (member->follows_children || !for_child))
            strcpy(remembered.addresses[remembered.count++], member->address);
}

static void join_remembered(void) {
    for (size_t i = 0; i < remembered.count; i++)
        join(remembered.addresses[i], CP_JOIN_TIMEOUT, is_daemon(remembered.addresses[i]));
}

static int64_t only_own_thread(void) {
    return cp_own_thread_count() == 1 && cp_agent_knows_process() ? service.tid : 0;
}

static bool step_aside(const char *why_for_good) {
    if (atomic_exchange(&away, true)) return false;
    pthread_mutex_lock(&shared.lock);
    remember_controllers(false);
    shared.stepping_aside = true;
    shared.why_for_good = why_for_good;
    see_recorder_off();
    shared.stepping_aside = false;
    reap_thread();
    pthread_mutex_unlock(&shared.lock);
    return true;
}

static void come_back(void) {
    join_remembered();
    away = false;
}

void cp_report_problem(const char *text) {
    pthread_mutex_lock(&shared.lock);
    size_t i = 0;
    while (i < shared.problem_count && strcmp(shared.problems[i], text) != 0) i++;
    if (i == shared.problem_count && i < MAX_PROBLEMS && (shared.problems[i] = strndup(text, CP_ERROR_SIZE))) {
        shared.problem_count++;
        ask();
    }
    pthread_mutex_unlock(&shared.lock);
}

void cp_clear_pages(void) {
    uint64_t deadline = cp_now() + CP_SECOND;
    pthread_mutex_lock(&shared.lock);
    uint64_t wanted = shared.thread == RUNNING ? ++shared.clears_asked : 0;
    ask();
    while (shared.thread == RUNNING && shared.clears_done < wanted &&
           cp_condition_wait(&shared.changed, &shared.lock, deadline))
        continue;
    pthread_mutex_unlock(&shared.lock);
}

static void before_fork(void) { pthread_mutex_lock(&shared.lock); }
static void after_fork_in_parent(void) { pthread_mutex_unlock(&shared.lock); }

// The recorder's memory is abandoned, in whatever state it was; untouched, it costs the child nothing.
static void after_fork_in_child(void) {
    int saved = errno;
    remember_controllers(true);
    for (size_t i = 0; i < shared.member_count; i++) shared.members[i].state = VACANT;
    if (shared.thread != ABSENT) {
        cp_categories_forget();
        cp_sampler_forget();
    }
    pthread_mutex_init(&shared.lock, NULL);
    cp_condition_init(&shared.changed);
    shared.pid = getpid();
    shared.thread = ABSENT;
    shared.exiting = shared.stepping_aside = false;
    away = false;
    if (cp_service_possible_after_fork()) join_remembered();
    errno = saved;
}

// Late, so that in a child all else is reset before the recorder starts again.
__attribute__((constructor(200))) static void set_up(void) {
    cp_condition_init(&shared.changed);
    shared.pid = getpid();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    static cp_recorder_handle handle = {only_own_thread, step_aside, come_back};
    cp_preload_offer(&handle);
}
