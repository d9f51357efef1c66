/* Prints one entry of profiler/src/runtimes/perl/layouts.rs, from the headers of one Perl. */
#define PERL_NO_INLINE_FUNCTIONS
#include <EXTERN.h>
#include <perl.h>
#include <stddef.h>
#include <stdio.h>
#undef printf

#define AT(name, value) printf("            (%s, %zu),\n", #name, (size_t)(value))

_Static_assert(CXTYPEMASK == 0x0f && CXp_EVALBLOCK == 0x40 && CXp_TRY == 0x80 && CXt_NULL == 0, "as the step has them");
_Static_assert(offsetof(PERL_CONTEXT, blk_sub.retop) == offsetof(PERL_CONTEXT, blk_eval.retop), "one place for both");

int main(void) {
    printf("    Layout {\n        minor: %d,\n        offsets: &[\n", PERL_VERSION);
    AT(CurrentStatement, offsetof(PerlInterpreter, Icurcop));
    AT(CurrentStack, offsetof(PerlInterpreter, Icurstackinfo));
    AT(CurrentValues, offsetof(PerlInterpreter, Icurstack));
    AT(StackLen, offsetof(PERL_SI, si_cxix) + 8);
    AT(StackValues, offsetof(PERL_SI, si_stack));
    AT(StackContexts, offsetof(PERL_SI, si_cxstack));
    AT(StackTop, offsetof(PERL_SI, si_cxix));
    AT(StackPrevious, offsetof(PERL_SI, si_prev));
    AT(ContextLen, sizeof(PERL_CONTEXT));
    AT(ContextStatement, offsetof(PERL_CONTEXT, blk_oldcop));
    AT(ContextReturn, offsetof(PERL_CONTEXT, blk_sub.retop));
    AT(ContextSub, offsetof(PERL_CONTEXT, blk_sub.cv));
    AT(SubType, CXt_SUB);
    AT(EvalType, CXt_EVAL);
    AT(StatementLine, offsetof(COP, cop_line));
    AT(StatementFile, offsetof(COP, cop_file));
    AT(CodeLen, sizeof(XPVCV));
    AT(CodePackage, offsetof(XPVCV, xcv_stash));
    AT(CodeGlob, offsetof(XPVCV, xcv_gv_u));
    AT(CodeFlags, offsetof(XPVCV, xcv_flags));
    AT(NamedBit, __builtin_ctz(CVf_NAMED));
    AT(GlobName, offsetof(XPVGV, xiv_u.xivu_namehek));
    AT(GlobPackage, offsetof(XPVGV, xnv_u.xgv_stash));
    AT(PackageName, offsetof(struct xpvhv_with_aux, xhv_aux.xhv_name_u));
    AT(PackageNameCount, offsetof(struct xpvhv_with_aux, xhv_aux.xhv_name_count));
    printf("        ],\n    },\n");
    return 0;
}
