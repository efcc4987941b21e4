// Where nothing is preloaded.
#include "agent/preload.h"

void cp_preload_offer(__attribute__((unused)) cp_recorder_handle *handle) {}
