// Work on stacks that a program has made, in memory that holds old data.
#include <boost/context/fiber.hpp>

extern "C" {
#include "cases.h"

alignas(64) static unsigned char memory[256 << 10];

LEAF(leaf, WORK_MS)
CALLER(task, leaf())
}

struct DirtyStack {
  boost::context::stack_context allocate() {
    memset(memory, 0x77, sizeof memory);
    return {sizeof memory, memory + sizeof memory};
  }
  void deallocate(boost::context::stack_context &) {}
};

using boost::context::fiber;

extern "C" {
KEEP void working() {
  fiber(std::allocator_arg, DirtyStack(), [](fiber &&parent) {
    task();
    return std::move(parent);
  }).resume();
}

KEEP void switching() {
  fiber child(std::allocator_arg, DirtyStack(), [](fiber &&parent) -> fiber {
    for (;;) parent = std::move(parent).resume();
  });
  REPEAT(10000, child = std::move(child).resume());
}

// As Ruby and many small libraries start a coroutine.
KEEP void coroutine_main() {
  task();
  exit(0);
}
KEEP void ended_by_zero() {
  void *top = DirtyStack().allocate().sp;
#ifdef __x86_64__
  __asm__ volatile("mov %0, %%rsp; push $0; jmp coroutine_main" : : "r"(top) : "memory");
#else
  __asm__ volatile("mov sp, %0; mov x30, #0; b coroutine_main" : : "r"(top) : "memory");
#endif
}
}

MAIN(CASE(working), CASE(switching), CASE(ended_by_zero))
