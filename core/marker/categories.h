// Category filters. A filter is a comma-separated list of names, "prefix*" and "*"; a leading '-' disables.
// An exact name decides before a prefix, and a prefix before "*"; at each step enabling wins. A category that nothing
// matches is on only if the list disables something and enables nothing.
#pragma once
#include "base/bytes.h"
#include "cprof.h"

bool cp_category_passes(const char *filter, cp_text category);
// The filters of the sessions that take markers now, for cprof_markers_on and cprof_category_on.
void cp_categories_publish(const char *const *filters, size_t count);
void cp_categories_forget(void); // in a forked child

static inline bool cp_category_on(const cprof_marker *marker) {
    return cprof_category_on(marker->category_size ? marker->category : NULL, marker->category_size);
}
