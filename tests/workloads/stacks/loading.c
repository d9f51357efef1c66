// The ways in which code gets into a process. The arguments after the case are files.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "cases.h"

typedef void (*Entry)(void);

static void *load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) fprintf(stderr, "%s\n", dlerror()), exit(1);
  return library;
}
static Entry entry_of(void *library) { return (Entry)dlsym(library, "entry"); }

static int copy(const char *from, int to) {
  CHECK(sendfile(to, open(from, O_RDONLY), NULL, 1 << 30) > 0);
  return to;
}

CALLER(opened, entry_of(load(arguments[2]))())
CALLER(only_opened, load(arguments[2]))
CALLER(own_namespace, entry_of(dlmopen(LM_ID_NEWLM, arguments[2], RTLD_NOW))())

KEEP void library_in_memory(void) {
  char path[64];
  sprintf(path, "/proc/self/fd/%d", copy(arguments[2], memfd_create("plugin", 0)));
  entry_of(load(path))();
  NO_TAIL_CALL();
}
CALLER(program_in_memory,
       fexecve(copy(arguments[2], memfd_create("app", MFD_CLOEXEC)), arguments + 2, environ))

#define VISITOR(name)                         \
  KEEP Entry name(const char *path) {         \
    void *library = load(path);               \
    Entry entry = entry_of(library);          \
    entry();                                  \
    dlclose(library);                         \
    return entry;                             \
  }
VISITOR(visit_first)
VISITOR(visit_second)

CALLER(same_address, for (int turn = 0; turn < 4; turn++) {
  size_t first = (size_t)visit_first(arguments[2]);
  CHECK((size_t)visit_second(arguments[3]) / 4096 == first / 4096);
})
// As `cp` does it: the same file gets another content.
CALLER(overwritten, visit_first(arguments[2]);
       close(copy(arguments[3], open(arguments[2], O_WRONLY | O_TRUNC))); visit_second(arguments[2]))

// It goes on for a while after each file is cut off, but never touches the file again.
LEAF(survives, 100)
CALLER(truncated, entry_of(load(arguments[2]))(); CHECK(truncate(arguments[2], 0) == 0); survives();
       _exit(0))

// Patching code, as a hooking library does, splits its mapping.
KEEP void made_writable(void) {
  Entry entry = entry_of(load(arguments[2]));
  void *page = (void *)((size_t)entry & -4096);
  CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0);
  *(volatile char *)page = *(char *)page;
  CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
  entry();
  NO_TAIL_CALL();
}

// Programs that want huge pages put anonymous memory in the place of their code.
static void *replace_page_of(Entry entry, const void *code, size_t size) {
  void *page = (void *)((size_t)entry & -4096), *saved = memcpy(malloc(4096), page, 4096);
  CHECK(mmap(page, 4096, PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page);
  code ? memcpy(entry, code, size) : memcpy(page, saved, 4096);
  CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
  return entry;
}
CALLER(copied, ((Entry)replace_page_of(entry_of(load(arguments[2])), NULL, 0))())

// push rbp; mov rbp, rsp; call rdi; nop; pop rbp; ret
static const char OTHER[] = "\x55\x48\x89\xe5\xff\xd7\x90\x5d\xc3";
LEAF(leaf, WORK_MS)
CALLER(not_copied, void (*code)(Entry) = replace_page_of(entry_of(load(arguments[2])), OTHER, 9);
       code(leaf); _exit(0))

// The libraries are NAME0, NAME1 and so on. The first, the last and one between them run.
KEEP void many_libraries(void) {
  int count = atoi(arguments[3]);
  Entry entries[count];
  for (int at = 0; at < count; at++) {
    char path[4096];
    sprintf(path, "%s%d", arguments[2], at);
    entries[at] = entry_of(load(path));
  }
  for (int at = 0; at < 3; at++) entries[at * (count - 1) / 2]();
}

MAIN(CASE(opened), CASE(only_opened), CASE(own_namespace), CASE(library_in_memory),
     CASE(program_in_memory), CASE(same_address), CASE(overwritten), CASE(truncated),
     CASE(made_writable), CASE(copied), CASE(not_copied), CASE(many_libraries))
