#include "../cases.h"
#include "_cgo_export.h"

// No copy holds both stacks, and on a busy machine the kernel gets its tables late. So it runs long.
LEAF(c_inner, 4000)
CALLER(c_outer, c_inner())
CALLER(c_calls_back, calledBack())
