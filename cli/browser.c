#include "browser.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 32, PATIENCE_MINUTES = 5, REQUEST_SECONDS = 2, SEND_SECONDS = 60 };

// ---- The browser

// A browser that is still running after a second has started well.
static bool started_well(pid_t child) {
    int status = 0;
    for (int tries = 0; tries < 100 && waitpid(child, &status, WNOHANG) == 0; tries++) usleep(10000);
    return status == 0;
}

// No shell is involved: `command` is split at spaces, and the address replaces a word "%s" or comes last.
static bool launch(char *command, const char *address) {
    const char *words[MAX_WORDS + 2] = {0};
    size_t count = 0;
    bool placed = false;
    if (access(command, X_OK) == 0) words[count++] = strsep(&command, "");
    for (char *word; count < MAX_WORDS && (word = strsep(&command, " "));) {
        placed |= !strcmp(word, "%s");
        if (*word) words[count++] = strcmp(word, "%s") ? word : address;
    }
    if (!count) return false;
    if (!placed) words[count] = address;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    // It outlives this command, so it must not hold our pipes or get our Ctrl-C.
    for (int fd = 0; fd < 3; fd++) posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t child;
    int error = posix_spawnp(&child, words[0], &actions, &attributes, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return !error && started_well(child);
}

bool cli_open_browser(const char *address) {
    const char *chosen = getenv("BROWSER");
    if (!chosen || !*chosen) chosen = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : "";
    char *commands = strdup(chosen), *rest = commands;
    bool opened = false;
    for (char *command; !opened && (command = strsep(&rest, ":"));) opened = launch(command, address);
    free(commands);
    return opened;
}

// ---- The server

static bool send_all(int client, cp_text text) {
    for (ssize_t sent; text.size; text = (cp_text){text.data + sent, text.size - (size_t)sent})
        if ((sent = send(client, text.data, text.size, MSG_NOSIGNAL)) <= 0) return false;
    return true;
}

static bool read_request(int client, char *request, size_t capacity) {
    for (size_t size = 0; size + 1 < capacity;) {
        ssize_t got = recv(client, request + size, capacity - size - 1, 0);
        if (got <= 0) return false;
        request[size += (size_t)got] = 0;
        if (strstr(request, "\r\n\r\n")) return true;
    }
    return false;
}

// True once the whole content is sent.
static bool answer(int client, const cli_web_tool *tool, const char *path, cp_text content) {
    char request[16384], method[8], target[256], head[512];
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REQUEST_SECONDS}, sizeof(struct timeval));
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){SEND_SECONDS}, sizeof(struct timeval));
    if (!read_request(client, request, sizeof request)) return false;
    bool known = sscanf(request, "%7s %255s", method, target) == 2 && !strcmp(target, path);
    bool fetch = known && !strcmp(method, "GET");
    if (!fetch && !(known && !strcmp(method, "OPTIONS"))) {
        send_all(client, cp_text_of("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"));
        return false;
    }
    snprintf(head, sizeof head,
             "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %zu\r\n"
             "Access-Control-Allow-Origin: %s\r\nAccess-Control-Allow-Private-Network: true\r\n"
             "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
             fetch ? content.size : 0, tool->origin);
    return send_all(client, cp_text_of(head)) && fetch && send_all(client, content);
}

static cprof_status serve(int server, const cli_web_tool *tool, const char *path, cp_text content) {
    for (bool done = false; !done;) {
        if (poll(&(struct pollfd){server, POLLIN}, 1, PATIENCE_MINUTES * 60 * 1000) == 0)
            return cp_fail(CPROF_ERROR_TIMEOUT, "%s did not fetch the profile in %d minutes", tool->name,
                           PATIENCE_MINUTES);
        int client = accept4(server, NULL, NULL, SOCK_CLOEXEC);
        if (client < 0 && errno != EINTR && errno != ECONNABORTED)
            return cp_fail(CPROF_ERROR_IO, "cannot serve the profile: %s", strerror(errno));
        if (client < 0) continue;
        done = answer(client, tool, path, content);
        close(client);
    }
    return CPROF_OK;
}

static cprof_status offer(int server, const cli_web_tool *tool, cp_text content) {
    struct sockaddr_in address = {AF_INET, htons(tool->port), {htonl(INADDR_LOOPBACK)}};
    uint64_t secret[2];
    if (setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(server, (struct sockaddr *)&address, sizeof address) != 0 || listen(server, SOMAXCONN) != 0 ||
        getsockname(server, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
        getrandom(secret, sizeof secret, 0) != sizeof secret)
        return cp_fail(CPROF_ERROR_IO, "cannot listen on 127.0.0.1:%u for %s: %s", tool->port, tool->name,
                       strerror(errno));
    char path[128], url[512];
    snprintf(path, sizeof path, "/%016" PRIx64 "%016" PRIx64 "-%s", secret[0], secret[1], tool->file);
    snprintf(url, sizeof url,
             tool->escapes_url ? "%s%shttp%%3A%%2F%%2F127.0.0.1%%3A%u%%2F%s" : "%s%shttp://127.0.0.1:%u/%s",
             tool->origin, tool->opening, ntohs(address.sin_port), path + 1);
    fprintf(stderr, "cprof: waiting for %s to fetch the profile. If it does not open, go to\n%s\n", tool->name, url);
    cli_open_browser(url);
    return serve(server, tool, path, content);
}

cprof_status cli_hand_over(const cli_web_tool *tool, cp_text content) {
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server < 0) return cp_fail(CPROF_ERROR_IO, "cannot open a socket: %s", strerror(errno));
    cprof_status status = offer(server, tool, content);
    close(server);
    return status;
}
