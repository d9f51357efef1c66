// `as_kernel RELEASE COMMAND…` runs a command whose main thread is told that release by `uname`.
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 3) return 2;
    long release = 0;
    memcpy(&release, arguments[1], strnlen(arguments[1], sizeof release - 1));
    pid_t child = fork();
    if (child == 0) return ptrace(PTRACE_TRACEME, 0, 0, 0), execvp(arguments[2], arguments + 2);
    int status;
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, child, 0, &registers);
        if (registers.orig_rax == SYS_uname && registers.rax == 0) {
            ptrace(PTRACE_POKEDATA, child, registers.rdi + offsetof(struct utsname, release), release);
        }
        ptrace(PTRACE_SYSCALL, child, 0, 0);
    }
    return WEXITSTATUS(status);
}
