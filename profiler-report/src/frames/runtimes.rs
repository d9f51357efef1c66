//! What the names in a stack say about the interpreter or the JIT that it runs in.

use std::borrow::Cow;

use profiler_proto::frame::Kind;
use profiler_proto::{Batch, Module};

use super::{Place, python, scripting, v8};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    Python,
    Node,
    Java,
    Ruby,
    Php,
    Perl,
}

impl Runtime {
    /// Of a function that is in a stack only while the runtime runs a script.
    pub fn entered_by(name: &str) -> Option<Self> {
        Some(match name {
            "_PyEval_EvalFrameDefault" => Self::Python,
            "Builtins_JSEntry" | "Builtins_JSRunMicrotasksEntry" | V8_INTERPRETER => Self::Node,
            "JavaCalls::call_helper" | JVM_INTERPRETER => Self::Java,
            "vm_exec_core" | "rb_vm_exec" => Self::Ruby,
            "execute_ex" => Self::Php,
            "Perl_runops_standard" => Self::Perl,
            _ => return None,
        })
    }
}

/// Each of these frames is the only sign of a function that a perf map does not name. They are no
/// machinery, since that function's time would then go to its caller. See [`Place::is_beside_script`].
pub const V8_INTERPRETER: &str = "Builtins_InterpreterEntryTrampoline";
const JVM_INTERPRETER: &str = "Interpreter";

/// The beginnings of names. Whatever does work that a script asked for is not among them.
#[rustfmt::skip]
const MACHINERY: &[&[&str]] = &[
    // CPython
    &["_PyEval_Eval", "PyEval_Eval", "_PyEval_Vector", "_PyEvalFrame", "_PyFrame_", "_TAIL_CALL_",
      "py_trampoline_evaluator", "PyObject_Call", "_PyObject_Call", "PyObject_Vectorcall",
      "_PyObject_Vectorcall", "_PyObject_FastCall", "_PyObject_MakeTpCall", "PyVectorcall_",
      "_PyVectorcall_", "_PyFunction_Vectorcall", "_Py_VectorCall", "cfunction_call",
      "cfunction_vectorcall", "method_vectorcall", "vectorcall_", "object_vacall", "slot_tp_",
      "function_code_fastcall", "gen_send_ex", "gen_iternext", "pymain_", "pyrun_", "_PyRun_",
      "Py_RunMain", "Py_BytesMain", "run_eval_code_obj"],
    // HotSpot
    &["JavaCalls::", "jni_invoke_", "jni_Call", "JavaMain", "ThreadJavaMain", "thread_entry",
      "JavaThread::thread_main_inner", "JavaThread::run", "JVM_InvokeMethod", "Reflection::invoke",
      "InterpreterRuntime::", "OptoRuntime::", "Runtime1::", "SharedRuntime::",
      "StubRoutines (1)", "StubRoutines (initial", "I2C/C2I adapters",
      "vtable chunks", "vtable stub", "itable stub", "InlineCacheBuffer", "MethodHandles adapters"],
    // Ruby, PHP and Perl
    &["vm_exec", "rb_vm_exec", "vm_call", "vm_sendish", "vm_yield", "vm_invoke_", "rb_yield",
      "invoke_block_from_c", "rb_funcall", "zend_execute", "zend_call_function", "ZEND_DO_",
      "Perl_runops_", "Perl_pp_entersub", "Perl_pp_leavesub", "Perl_pp_nextstate", "Perl_call_sv"],
];
/// Whole names, which are too common as beginnings.
const MACHINERY_NAMES: &[&str] =
    &["call_function", "do_call_core", "type_call", "run_mod", "call_stub", "execute_ex"];

pub(super) fn is_machinery(place: &Place<'_>) -> bool {
    let is_listed = |name: &str| {
        MACHINERY.iter().copied().flatten().any(|start| name.starts_with(start))
            || MACHINERY_NAMES.contains(&name)
            || v8::is_machinery(name)
    };
    // The JVM leaves these out of its own stack traces too.
    let is_java_glue = |name: &str| {
        name.contains("$$Lambda.")
            || (name.contains("java.lang.invoke.")
                && (name.contains("$Holder.")
                    || name.contains(".LambdaForm$")
                    || name.contains(".MethodHandle.")))
    };
    match place.kind {
        Kind::Kernel => false,
        _ if place.is_beside_script
            || matches!(place.module, "[jvm stubs]" | "[v8 stubs]" | "[ruby stubs]") =>
        {
            true
        }
        _ if is_runtime_module(place.module) => is_java_glue(place.name),
        Kind::Jit => is_listed(place.name) || is_java_glue(place.name),
        Kind::User => {
            is_listed(place.name)
                || (place.holder != place.name && is_listed(place.holder))
                || python::is_machinery(place)
                || scripting::is_machinery(place)
        }
    }
}

/// A perf map also names the code that a runtime generates for itself.
#[rustfmt::skip]
const STUB_STARTS: &[&str] = &[
    "Builtin:", "Stub:", "Handler:", "RegExp", "StubRoutines", "counter_overflow", "fast_new_",
    "new_instance", "new_object_array", "new_type_array", "monitorenter", "monitorexit",
    "slow_subtype_check", "resolve_opt_virtual_call", "resolve_static_call", "resolve_virtual_call",
];
const STUB_ENDS: &[&str] = &["Blob", "_Java", "_barrier_slow", "_patching", "_stub"];

pub(super) fn is_script(place: &Place<'_>) -> bool {
    let is_stub = |name: &str| {
        name == JVM_INTERPRETER
            || STUB_STARTS.iter().any(|start| name.starts_with(start))
            || STUB_ENDS.iter().any(|end| name.ends_with(end))
    };
    !place.name.is_empty()
        && (is_runtime_module(place.module) || (place.kind == Kind::Jit && !is_stub(place.name)))
}

pub fn is_runtime_module(module: &str) -> bool {
    matches!(module, "[python]" | "[jvm]" | "[v8]" | "[ruby]" | "[php]" | "[perl]")
}

/// The runtime that a module's frames were read from, or nothing. An older collector keeps only the path.
pub fn of_module<'a>(batch: &'a Batch, module: &Module) -> &'a str {
    match batch.string(module.path) {
        path if is_runtime_module(path) => path.trim_matches(['[', ']']),
        _ => batch.string(module.runtime),
    }
}

/// A script's function and file, as far as its name tells them. Perf maps have no other place for
/// the file, and a Java class's package says which folder it is in.
pub fn parts_of_name<'a>(place: &Place<'a>) -> (&'a str, Cow<'a, str>) {
    let name = place.name;
    if let Some((function, file)) = name.strip_prefix("py::").and_then(|it| it.split_once(':')) {
        return (function, file.into());
    }
    let in_v8 = ["JS:", "LazyCompile:", "Function:", "Eval:", "Script:"];
    if let Some(rest) = in_v8.iter().find_map(|start| name.strip_prefix(start)) {
        // A function's name can have spaces, as in `get size`, and so can a path.
        let start = rest.find(" /").or(rest.find(" file://")).or(rest.rfind(' '));
        let (function, position) = rest.split_at(start.unwrap_or(rest.len()));
        let file = position.trim_end_matches(|it: char| it.is_ascii_digit() || it == ':').trim();
        let function = function.trim_start_matches(['~', '^', '+', '*', '\'']);
        return (function, file.trim_start_matches("file://").into());
    }
    let method = match place.module {
        "[jvm]" => Some(name),
        _ if place.kind == Kind::Jit => name.split_once('(').and_then(|it| it.0.rsplit(' ').next()),
        _ => None,
    };
    match method.and_then(|method| Some((method, method.rsplit_once('.')?.0))) {
        Some((method, class)) => {
            let outermost = class.split('$').next().unwrap_or(class);
            (method, format!("{}.java", outermost.replace('.', "/")).into())
        }
        None => (name, "".into()),
    }
}
