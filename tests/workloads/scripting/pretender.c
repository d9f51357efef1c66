/* Passes for Ruby, PHP or Perl, with structures that are garbage. With FUTURE, its version is unknown. */
#include <string.h>
#include <unistd.h>

#include "spin.h"

#ifndef FUTURE
#define FUTURE 0
#endif

/* Every word leads back to the start. */
#define CIRCLE(name) void *name[256] = {[0 ... 255] = name}

#if defined RUBY
#define LOOP rb_vm_exec
const int ruby_api_version[3] = {FUTURE ? 9 : 3, 1, 0};
CIRCLE(context);
__thread void *ruby_current_ec = context;
void rb_iseq_eval(void) {}
#elif defined PHP
#define LOOP execute_ex
#if FUTURE
const char build_id[] = "API20990101,NTS";
#else
const char build_id[] = "API20220829,NTS";
#endif
CIRCLE(executor_globals);
#else
#define LOOP Perl_runops_standard
const unsigned char PL_version = FUTURE ? 98 : 36;
CIRCLE(PL_thr_key);
#endif

KEEP void LOOP(void) { spin_ms(400); }

int main(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "wait")) pause();
    LOOP();
    NO_TAIL_CALL();
    return 0;
}
