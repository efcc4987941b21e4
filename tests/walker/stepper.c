// Runs the real capture of script frames after every instruction, by the CPU's trap flag, and lists what it saw.
#include "base/map.h"
#include "sampler/capture.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, KEYS = 1 << 14, TEXT_SIZE = 200, LOG_SIZE = 16 << 20 };

static cp_capture capture;
static cp_memory memory;
static cp_thread_data thread;
static uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES];
static volatile bool stepping;

static struct {
    uint64_t key;
    char text[TEXT_SIZE];
} frames[KEYS];

// A line for each run of equal stacks, root first: "steps name:line:anchored ...", or "steps ?" for dropped ones.
static char log_text[LOG_SIZE], line[1 << 16];
static size_t log_size;
static uint64_t last_hash, run_length;

static char *text_of(uint64_t key) {
    size_t at = key % KEYS;
    while (frames[at].key && frames[at].key != key) at = (at + 1) % KEYS;
    frames[at].key = key;
    return frames[at].text;
}

static void learn_descriptions(void) {
    for (size_t at = 0; at < capture.descriptions_size;) {
        const cp_packed_description *packed = (const void *)(capture.descriptions + at);
        snprintf(text_of(packed->key), TEXT_SIZE, "%.*s:%u", (int)packed->name_size, (const char *)(packed + 1),
                 packed->line);
        cp_known_keys_add(packed->key);
        at += cp_packed_size(packed);
    }
}

static void end_run(void) {
    if (run_length && log_size + sizeof line + 32 < LOG_SIZE)
        log_size += (size_t)sprintf(log_text + log_size, "%lu%s\n", run_length, line);
    run_length = 0;
}

// A frame is anchored "+" if it is deeper in the C stack than its caller, "=" if as deep, and "!" if that cannot be.
static void begin_run(const cp_script_stack *stack, uintptr_t sp) {
    char *at = line + sprintf(line, "%s", capture.whole ? "" : " ?");
    uintptr_t outer = thread.stack_high;
    for (size_t i = capture.whole ? stack->count : 0; i-- > 0;) {
        uintptr_t anchor = stack->frames[i].anchor ? stack->frames[i].anchor : outer;
        const char *text = text_of(stack->frames[i].key);
        bool impossible = anchor > outer || (anchor < sp - CP_RED_ZONE && *text != '[');
        at += sprintf(at, " %s:%c", text, impossible ? '!' : anchor < outer ? '+' : '=');
        if (*text != '[') outer = anchor;
    }
}

static void step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    cp_registers registers;
    cp_registers_from_context(&registers, context);
    cp_memory_begin_pass(&memory);
    cp_capture_scripts(
        (cp_walk){
            .memory = &memory, .thread = &thread, .registers = &registers, .own_thread = true, .capture = &capture},
        notes);
    learn_descriptions();
    const cp_script_stack *stack = &capture.scripts[0];
    uint64_t hash = capture.whole;
    for (size_t i = 0; capture.whole && i < stack->count; i++)
        hash = cp_mix(cp_mix(hash, stack->frames[i].key), stack->frames[i].anchor);
    if (hash != last_hash || !run_length) {
        end_run();
        begin_run(stack, registers.values[CP_REGISTER_SP]);
    }
    last_hash = hash;
    run_length++;
}

void start_stepping(void) {
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&thread.stack_low, &size);
    pthread_attr_destroy(&attributes);
    thread.stack_high = thread.stack_low + size;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    log_size = 0;
    cp_known_keys_clear(); // those that the recorder has learned
    stepping = true;
    raise(SIGTRAP);
}

const char *stop_stepping(void) {
    stepping = false;
    __asm__ volatile("nop" ::: "memory");
    end_run();
    return log_text;
}
