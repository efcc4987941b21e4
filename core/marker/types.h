// The marker types that the program has defined.
#pragma once
#include "base/bytes.h"

// Appends the MARKER_TYPE records of the types after the first `known`, and returns how many types there are.
size_t cp_marker_types_write(cp_bytes *records, size_t known);
