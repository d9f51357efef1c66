// Aborts unless the guards of C and C++ bring back the outer value.
#include <cassert>
#include <phaseprof.hpp>

static int64_t depth() {
  int64_t value = -1;
  phaseprof_get_value(PHASEPROF_NAME("depth"), &value);
  return value;
}

static int64_t return_early() {
  PHASEPROF_VALUE(PHASEPROF_NAME("depth"), 2);
  return depth();
}

int main() {
  {
    phaseprof::Value outer(PHASEPROF_NAME("depth"), 1);
    assert(return_early() == 2 && depth() == 1);
    try {
      phaseprof::Value inner(PHASEPROF_NAME("depth"), 3);
      throw depth();
    } catch (int64_t inside) {
      assert(inside == 3 && depth() == 1);
    }
  }
  assert(depth() == -1);
}
