//! The parts of Ruby, PHP and Perl that are machinery. The first two give each built-in function a frame
//! of their own, so nearly all of their native code is. Collectors and compilers are not.

use super::Place;
use crate::stacks::file_name;

/// By the start of a file's name: the beginnings of the names that stay.
#[rustfmt::skip]
const WORK: [(&str, &[&str]); 3] = [
    ("ruby", &["gc_", "rb_gc_start", "rb_gc_impl_start", "garbage_collect", "pm_", "yjit::", "<yjit::", "rb_yjit_compile", "onig", "match_at"]),
    ("php", &["zend_gc_", "gc_", "zend_compile", "compile_", "zendparse", "php_pcre", "pcre"]),
    ("perl", &["XS_", "Perl_reg", "Perl_re_", "S_reg", "Perl_sortsv", "Perl_pp_sort", "Perl_yyparse", "PerlIO"]),
];

pub(super) fn is_machinery(place: &Place<'_>) -> bool {
    let file = file_name(place.module);
    let file = file.strip_prefix("lib").unwrap_or(file);
    WORK.iter().any(|(start, work)| {
        let rest = file
            .strip_prefix(start)
            .map(|rest| rest.trim_start_matches("-fpm").trim_start_matches("-cgi"));
        let is_its_file = rest.is_some_and(|rest| {
            !rest.trim_start_matches('-').starts_with(|it: char| it.is_alphabetic() || it == '_')
        });
        is_its_file && !work.iter().any(|name| place.holder.starts_with(name))
    })
}
