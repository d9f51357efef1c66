// `as_kernel RELEASE COMMAND…` runs a command whose main thread is told that release by `uname`.
#include <elf.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#define CALL orig_rax
#define ARGUMENT rdi
#else
#define CALL regs[8]
#define ARGUMENT regs[0]
#endif

int main(int count, char **arguments) {
    if (count < 3) return 2;
    long release = 0, answer = 0;
    memcpy(&release, arguments[1], strnlen(arguments[1], sizeof release - 1));
    pid_t child = fork();
    if (child == 0) return ptrace(PTRACE_TRACEME, 0, 0, 0), execvp(arguments[2], arguments + 2);
    int status;
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
        // It stops before each call, and after.
        if (answer) ptrace(PTRACE_POKEDATA, child, answer + offsetof(struct utsname, release), release);
        answer = !answer && registers.CALL == SYS_uname ? registers.ARGUMENT : 0;
        ptrace(PTRACE_SYSCALL, child, 0, 0);
    }
    return WEXITSTATUS(status);
}
