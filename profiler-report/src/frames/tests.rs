use profiler_proto::frame::Kind;

use super::*;

/// `name | file | module`
fn place(text: &str) -> Place<'_> {
    let [name, file, module] = Vec::from_iter(text.split('|').map(str::trim))[..] else { panic!() };
    let kind = match module {
        "[kernel]" => Kind::Kernel,
        "[jit]" | "[python]" | "[jvm]" | "[ruby]" => Kind::Jit,
        _ => Kind::User,
    };
    Place { name, file, line: 1, module, kind, holder: name, is_beside_script: false }
}

#[test]
fn mine_is_what_lies_in_no_system_or_package_folder() {
    for text in [
        "render | /home/me/shop/render.c | /home/me/shop/shop",
        "render | src/render.c | /usr/bin/shop",
        "render | | /usr/local/bin/shop",
        " | | /srv/shop/libcart.so.1",
        "<u8 as shop::Total>::total | | /srv/shop/shop",
        "shop/internal/cart.Add | /src/internal/cart/cart.go | /shop",
        "main.main | shop/main.go | /shop",
        "Cart.checkout | /usr/src/app/cart.py | [python]",
        "shop.Cart.checkout | Cart.java | [jvm]",
        "py::Cart.total:/srv/shop.py | | [jit]",
        "JS:*get size /srv/my shop/cart.js:3:14 | | [jit]",
        "long shop.Cart.total(java.util.List) | | [jit]",
    ] {
        assert!(Mine::default().holds(&place(text)), "{text}");
    }
    for text in [
        "sys_read | | [kernel]",
        "clock_gettime | | [vdso]",
        " | | [jit]",
        " | | /usr/bin/gzip",
        "_start | | /srv/shop/shop",
        "futex_wait | ./nptl/futex.h | /usr/lib/x86_64-linux-gnu/libc.so.6",
        "list_sort | Objects/listobject.c | /opt/own/libpython3.12.so.1.0",
        "uv_run | ../deps/uv/core.c | /usr/local/bin/node",
        "std::sort | /usr/include/c++/12/bits/stl_algo.h | /srv/shop/shop",
        "core::iter::fold | /rustc/5980/library/core/src/iter.rs | /srv/shop/shop",
        "<alloc::vec::Vec<T>>::push | | /srv/shop/shop",
        "serde::de | /home/me/.cargo/registry/src/x/serde-1/src/de.rs | /srv/shop/shop",
        "net/http.(*conn).serve | /opt/own/go/src/net/http/server.go | /shop",
        "aeshashbody | runtime/asm_amd64.s | /shop",
        "github.com/x/y.F | github.com/x/y@v1.2.3/f.go | /shop",
        "get | /srv/.venv/lib/python3.12/site-packages/requests/api.py | [python]",
        "Integer#times | | [ruby]",
        "java.util.ArrayList.add | ArrayList.java | [jvm]",
        "py::_find_and_load:<frozen importlib._bootstrap> | | [jit]",
        "JS:~listOnTimeout node:internal/timers:524:25 | | [jit]",
        "JS:*pad /srv/node_modules/pad/index.js:1:1 | | [jit]",
        "int java.lang.String.hashCode() | | [jit]",
        "Interpreter | | [jit]",
        "StubRoutines (2) | | [jit]",
    ] {
        assert!(!Mine::default().holds(&place(text)), "{text}");
    }
}

#[test]
fn a_glob_is_matched_with_the_file_and_the_module() {
    let holds = |glob, text| Mine::from_globs(&[glob]).unwrap().holds(&place(text));
    let native = "f | /srv/shop/src/cart.c | /usr/lib/libcart.so.1";
    for glob in ["*.c", "cart.c", "./src/*", "/srv/shop/", "shop", "libcart*", "/usr/lib/*"] {
        assert!(holds(glob, native), "{glob}");
    }
    for glob in ["*.cc", "art.c", "/shop", "f", "libcart"] {
        assert!(!holds(glob, native), "{glob}");
    }
    assert!(holds("[python]", "f | a.py | [python]"));
    assert!(holds("shop.py", "py::main:/srv/shop.py | | [jit]"));
    assert!(holds("shop/*", "long shop.Cart$Item.total(int) | | [jit]"));
    assert_eq!(Mine::from_globs(&["src/[a"]).unwrap_err(), "unclosed character class; missing ']'");
}

#[test]
fn work_that_a_script_asked_for_is_no_machinery() {
    let role = |text| place(text).role_in_runtime();
    for text in ["_PyEval_EvalFrameDefault | | /py", "Builtins_LdarHandler | | /node"] {
        assert_eq!(role(text), Role::MACHINERY, "{text}");
    }
    for name in ["list_sort", "gc_collect_main", "Builtins_ArrayMap", runtimes::V8_INTERPRETER] {
        assert_eq!(place(&format!("{name} | | /runtime")).role_in_runtime(), Role::NONE, "{name}");
    }
    for name in ["long_add", "_PyObject_Malloc", "PyNumber_Add", "dict_dealloc", ""] {
        assert_eq!(
            place(&format!("{name} | | /usr/bin/python3.11")).role_in_runtime(),
            Role::MACHINERY,
            "{name}"
        );
        assert_eq!(
            place(&format!("{name} | | /srv/python_ext.so")).role_in_runtime(),
            Role::NONE,
            "{name}"
        );
    }
    for name in ["builtin_sorted", "list_sort_impl", "gc_collect_main", "_PyGC_Collect", "take_gil"]
    {
        assert_eq!(
            place(&format!("{name} | | /lib/libpython3.13.so.1.0")).role_in_runtime(),
            Role::NONE,
            "{name}"
        );
    }
    assert_eq!(role("call_function | a.py | [python]"), Role::SCRIPT);
    let in_built_in = Place { holder: "builtin_sorted", ..place("Py_DECREF | | /bin/python3") };
    assert_eq!(in_built_in.role_in_runtime(), Role::MACHINERY);
    let inlined = Place { holder: "_PyEval_EvalFrameDefault", ..place("Py_DECREF | | /py") };
    assert_eq!(inlined.role_in_runtime(), Role::MACHINERY);
}
