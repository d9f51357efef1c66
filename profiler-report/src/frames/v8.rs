//! The parts of V8 whose time a JavaScript programmer takes for their function's own: operators,
//! properties, calls, the making of objects, and the way in from Node. Built-in functions, the
//! compilers and the collector are not.

#[rustfmt::skip]
const BUILT_IN_STARTS: &[&str] = &[
    "JS", "CEntry", "DirectCEntry", "Call", "Construct", "Adaptor", "Baseline", "InterpreterPush", "InterpreterEnter", "InterpreterOnStack", "Maglev",
    "Deoptimization", "CompileLazy", "Load", "Store", "Keyed", "Define", "Enumerated", "Lookup", "Has",
    "GetProperty", "SetProperty", "GetIterator", "ForIn", "FastNew", "FastConsole", "Create", "Clone",
    "CopyFast", "ExtractFast", "GrowFast", "Allocate", "RecordWrite", "EphemeronKeyBarrier", "To",
    "NonNumberTo", "NonPrimitiveTo", "OrdinaryTo", "OrdinaryHasInstance", "InstanceOf", "Typeof",
    "NumberToString", "Add", "Subtract", "Multiply", "Divide", "Modulus", "Exponentiate", "Negate",
    "Increment", "Decrement", "Bitwise", "Shift", "Equal", "StrictEqual", "SameValue", "LessThan",
    "GreaterThan", "StringAdd", "StringEqual", "StringLessThan", "StringGreaterThan", "StringCompare",
    "FunctionPrototypeCall", "FunctionPrototypeApply", "FunctionPrototypeHasInstance", "ReflectApply",
    "ReflectConstruct", "ResumeGenerator", "SuspendGenerator", "AsyncFunction", "AsyncGenerator",
    "GeneratorPrototype", "RunMicrotasks", "EnqueueMicrotask", "PromiseFulfillReactionJob",
    "PromiseRejectReactionJob", "GenericJSToWasm", "WasmToJs", "FindNonDefaultConstructor",
];
#[rustfmt::skip]
const STARTS: &[&str] = &[
    "BytecodeHandler:", "v8::internal::Execution::", "v8::internal::(anonymous namespace)::Invoke", "v8::Function::Call",
    "v8::internal::Builtin_HandleApi", "v8::internal::FunctionCallbackArguments::",
    "v8::internal::MaybeHandle<v8::internal::Object> v8::internal::(anonymous namespace)::HandleApiCallHelper",
    "v8::internal::(anonymous namespace)::HandleApiCallHelper", "v8::internal::MicrotaskQueue::",
    "node::InternalMakeCallback", "node::MakeCallback", "node::AsyncWrap::MakeCallback",
    "node::InternalCallbackScope::", "v8impl::(anonymous namespace)::FunctionCallbackWrapper::",
];

pub(super) fn is_machinery(name: &str) -> bool {
    match name.strip_prefix("Builtins_") {
        // V8 has a handler for each bytecode.
        Some(rest) => {
            rest.ends_with("Handler") || BUILT_IN_STARTS.iter().any(|it| rest.starts_with(it))
        }
        None => STARTS.iter().any(|it| name.starts_with(it)),
    }
}
