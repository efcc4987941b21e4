#include "daemon/daemon.h"

#include "control/controller.h"

#include <stdlib.h>
#include <unistd.h>

static void do_nothing(__attribute__((unused)) void *unused) {}

static void release(cp_daemon *daemon) {
    cp_controller_free(daemon->controller);
    free(daemon->controller);
    cp_map_free(&daemon->captures.running);
}

cprof_status cp_daemon_start(cp_daemon *daemon) {
    cp_controller *controller = daemon->controller = calloc(1, sizeof *controller);
    if (!controller) return cp_out_of_memory();
    cp_options_init(&controller->options);
    controller->options.standby = true;
    controller->title = "";
    controller->on_stopped = do_nothing;
    controller->daemon = daemon;
    cprof_status status = cp_controller_start(controller);
    if (status != CPROF_OK) release(daemon);
    return status;
}

void cp_daemon_stop(cp_daemon *daemon) {
    cp_controller *controller = daemon->controller;
    unlink(daemon->socket);
    pthread_mutex_lock(&controller->lock);
    cp_request *stop = cp_controller_submit(controller, CP_REQUEST_STOP, false, 0);
    if (stop) cp_request_abandon(stop);
    pthread_mutex_unlock(&controller->lock);
    if (!stop) return;
    cp_service_join(&controller->service);
    release(daemon);
}
