#include "marker/categories.h"

#include "base/map.h"
#include "base/values.h"

#include <pthread.h>
#include <stdatomic.h>

int cprof_marker_listeners;

static pthread_mutex_t filters_lock = PTHREAD_MUTEX_INITIALIZER;
static cp_bytes published;          // each filter with its NUL
static _Atomic uint64_t generation; // 0 while every category is on
// A category's hash under the present generation, with the verdict as its lowest bit.
static _Atomic uint64_t verdicts[256];

bool cp_category_passes(const char *filter, cp_text category) {
    enum { NONE, ANY, PREFIX, EXACT };
    int best = NONE;
    bool passes = false, enables = false, disables = false;
    for (cp_text item; cp_next_item(&filter, ',', &item);) {
        bool enabling = *item.data != '-';
        if (!enabling) item.data++, item.size--;
        *(enabling ? &enables : &disables) = true;
        int match = cp_text_equal(item, category) ? EXACT : NONE;
        if (!match && item.size && item.data[--item.size] == '*' && item.size <= category.size &&
            cp_text_equal(item, (cp_text){category.data, item.size}))
            match = item.size ? PREFIX : ANY;
        if (match > best || (match == best && enabling)) best = match, passes = enabling;
    }
    return best ? passes : disables && !enables;
}

void cp_categories_publish(const char *const *filters, size_t count) {
    static uint64_t generations;
    bool everything = false;
    pthread_mutex_lock(&filters_lock);
    cp_bytes_free(&published);
    for (size_t i = 0; i < count; i++) {
        cp_bytes_add(&published, filters[i], strlen(filters[i]) + 1);
        everything |= strcmp(filters[i], "*") == 0;
    }
    generation = everything || published.failed ? 0 : ++generations;
    pthread_mutex_unlock(&filters_lock);
    __atomic_store_n(&cprof_marker_listeners, (int)count, __ATOMIC_SEQ_CST);
}

void cp_categories_forget(void) {
    pthread_mutex_init(&filters_lock, NULL);
    published = (cp_bytes){0};
    cprof_marker_listeners = 0;
}

static bool decide(cp_text category, uint64_t hash) {
    // Never waits: saying yes is always safe, for each session filters again.
    if (pthread_mutex_trylock(&filters_lock) != 0) return true;
    bool on = false;
    for (size_t at = 0; at < published.size && !on; at += strlen((const char *)published.data + at) + 1)
        on = cp_category_passes((const char *)published.data + at, category);
    verdicts[(hash >> 1) % CP_COUNT(verdicts)] = hash | on;
    pthread_mutex_unlock(&filters_lock);
    return on;
}

bool cprof_category_on(const char *category, size_t size) {
    if (!cprof_markers_on()) return false;
    uint64_t seed = atomic_load_explicit(&generation, memory_order_relaxed);
    if (!seed) return true;
    cp_text text = size ? (cp_text){category, size} : cp_text_of(category ? category : "");
    uint64_t hash = cp_hash(seed, text.data, text.size) << 1;
    uint64_t verdict = atomic_load_explicit(&verdicts[(hash >> 1) % CP_COUNT(verdicts)], memory_order_relaxed);
    return verdict >> 1 == hash >> 1 ? verdict & 1 : decide(text, hash);
}
