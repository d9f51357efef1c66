#include "../cases.h"
#include "../measured.h"
#include "_cgo_export.h"

LEAF(c_inner, WORK_MS)
// No copy holds both stacks, and on a busy machine the kernel gets its tables late.
CALLER(c_outer, spin_ms(750); MEASURED(c_inner()); fflush(stdout))
CALLER(c_calls_back, calledBack())
