// C++ names, inlined calls and exceptions. Tests know the lines by the comments at their ends.
#include "cases.h"

namespace shop {
namespace {
KEEP void count() { spin_ms(WORK_MS); }
}  // namespace

template <typename Item>
struct Cart {
  __attribute__((always_inline)) void add(Item) {
    count();  // shop::Cart<int>::add
    NO_TAIL_CALL();
  }
  KEEP void operator()(Item item) {
    add(item);  // shop::Cart<int>::operator()
  }
};

struct Receipt {
  KEEP ~Receipt() {
    count();
    NO_TAIL_CALL();
  }
};

KEEP void refuse() { throw 1; }
KEEP void pay() {
  Receipt receipt;
  refuse();
}
}  // namespace shop

CALLER(names, shop::Cart<int>()(1))
CALLER(cleanup, try { shop::pay(); } catch (int){})
CALLER(throwing, REPEAT(200, try { shop::refuse(); } catch (int){}))

MAIN(CASE(names), CASE(cleanup), CASE(throwing))
