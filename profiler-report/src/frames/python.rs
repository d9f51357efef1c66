//! The parts of CPython whose time a Python programmer takes for their function's own: operators,
//! attributes, calls, and the making and freeing of objects. Built-in functions and the collector are not.

use super::Place;
use crate::stacks::file_name;

#[rustfmt::skip]
const STARTS: &[&str] = &[
    "Py", "_Py", "binary_", "ternary_op", "long_", "_long", "x_", "k_mul", "l_div", "l_mod", "fast_",
    "inplace_", "maybe_small_long", "medium_", "float_", "bool_", "tuple", "range", "slice_", "cell_",
    "frame_", "func_", "gen_", "make_gen", "coro_", "method_", "object_", "type_", "slot_", "subtype_",
    "super_", "wrap", "property_", "member_", "getset_", "cm_", "sm_", "descr_", "unpack_", "insert",
    "dictresize", "dict_merge", "dict_get", "dict_set", "build_indices", "find_", "new_", "clear_",
    "init_", "initialize_locals", "take_ownership", "list_resize", "list_extend", "list_append",
    "list_slice", "list_item", "app1", "set_add", "set_lookkey", "set_contains", "unicode_eq",
    "unicode_compare", "unicode_decode", "ascii_decode", "siphash", "pysiphash", "arena_",
    "address_in_range", "mi_", "_mi_", "get_", "vgetargs", "convert", "do_mk", "callmethod",
    "compactlong", "enum_next", "zip_next", "current_fast_get", "resize_", "_copy_characters",
    "call_attribute", "dictkeys_", "partial_",
];
#[rustfmt::skip]
const PARTS: &[&str] = &[
    "alloc", "free", "lookup", "lookdict", "richcompare", "_hash", "iter_next", "iternext",
    "subscript", "_ass_", "getattr", "setattr", "vectorcall", "@plt",
];
const ENDS: &[&str] = &["_iter", "_new", "_length"];
const COLLECTOR: &[&str] = &["_PyGC_Collect", "PyGC_Collect", "_Py_RunGC"];

pub(super) fn is_machinery(place: &Place<'_>) -> bool {
    let file = file_name(place.module);
    let version = file.strip_prefix("lib").unwrap_or(file).strip_prefix("python");
    // `Py_DECREF` is machinery even where it is inlined in a built-in function.
    version.is_some_and(|it| it.is_empty() || it.starts_with(['2', '3']))
        && (is_listed(place.holder) || is_listed(place.name))
}

fn is_listed(name: &str) -> bool {
    // A distribution's interpreter names only what it exports, and an offset tells nobody anything.
    name.is_empty()
        || !name.starts_with("builtin_")
            && !COLLECTOR.iter().any(|it| name.starts_with(it))
            && (STARTS.iter().any(|it| name.starts_with(it))
                || PARTS.iter().any(|it| name.contains(it))
                || ENDS.iter().any(|it| name.ends_with(it)))
}
