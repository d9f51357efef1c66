#include "../cases.h"
#include "_cgo_export.h"

LEAF(c_inner, 1500)
CALLER(c_outer, c_inner())
CALLER(c_calls_back, calledBack())
