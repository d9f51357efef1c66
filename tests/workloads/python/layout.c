/* Prints one entry of profiler/src/runtimes/python/layouts.rs, from the headers of one CPython. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include <stdio.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define AT(name, value) printf("            (%s, %zu),\n", #name, (size_t)(value))
#define FIELD(name, value) printf("            %s: %zd,\n", #name, (Py_ssize_t)(value))

static void frames(void) {
    AT(ThreadId, offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION <= 10
    AT(ThreadFrame, offsetof(PyThreadState, frame));
    AT(FrameLen, offsetof(PyFrameObject, f_lasti) + sizeof(long));
    AT(FramePrevious, offsetof(PyFrameObject, f_back));
    AT(FrameCode, offsetof(PyFrameObject, f_code));
    AT(FrameIndex, offsetof(PyFrameObject, f_lasti));
#else
    AT(FrameLen, offsetof(_PyInterpreterFrame, localsplus));
    AT(FramePrevious, offsetof(_PyInterpreterFrame, previous));
#if PY_MINOR_VERSION <= 12
    AT(ThreadFrame, offsetof(PyThreadState, cframe));
    AT(CallFrame, offsetof(_PyCFrame, current_frame));
    AT(FrameCode, offsetof(_PyInterpreterFrame, f_code));
    AT(FrameInstruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
    AT(ThreadFrame, offsetof(PyThreadState, current_frame));
    AT(FrameCode, offsetof(_PyInterpreterFrame, f_executable));
    AT(FrameInstruction, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION == 11
    AT(FrameIsEntry, offsetof(_PyInterpreterFrame, is_entry));
#else
    AT(FrameOwner, offsetof(_PyInterpreterFrame, owner));
#endif
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    AT(FrameCopy, offsetof(_PyInterpreterFrame, tlbc_index));
    AT(CodeCopies, offsetof(PyCodeObject, co_tlbc));
#endif
}

static void code(void) {
#if PY_MINOR_VERSION <= 10
    AT(CodeLen, sizeof(PyCodeObject));
    AT(CodeName, offsetof(PyCodeObject, co_name));
#else
    AT(CodeLen, offsetof(PyCodeObject, co_code_adaptive));
    AT(CodeName, offsetof(PyCodeObject, co_qualname));
#endif
    AT(CodeFile, offsetof(PyCodeObject, co_filename));
    AT(CodeFirstLine, offsetof(PyCodeObject, co_firstlineno));
#if PY_MINOR_VERSION == 9
    AT(CodeLines, offsetof(PyCodeObject, co_lnotab));
#else
    AT(CodeLines, offsetof(PyCodeObject, co_linetable));
#endif
#if PY_MINOR_VERSION >= 12
    AT(CodeVersion, offsetof(PyCodeObject, co_version));
#endif
}

static void strings(void) {
    PyASCIIObject text = {0};
    unsigned state;
    text.state.kind = 1;
    memcpy(&state, &text.state, sizeof state);
    AT(ObjectType, offsetof(PyObject, ob_type));
    AT(TypeFlags, offsetof(PyTypeObject, tp_flags));
    AT(TextLength, offsetof(PyASCIIObject, length));
    AT(TextHash, offsetof(PyASCIIObject, hash));
    AT(TextState, offsetof(PyASCIIObject, state));
    AT(TextKindBit, __builtin_ctz(state));
    AT(AsciiData, sizeof(PyASCIIObject));
    AT(CompactData, sizeof(PyCompactUnicodeObject));
    AT(BytesLength, offsetof(PyVarObject, ob_size));
    AT(BytesData, offsetof(PyBytesObject, ob_sval));
}

static void tasks(void) {
    AT(CodeFlags, offsetof(PyCodeObject, co_flags));
    AT(FunctionClosure, offsetof(PyFunctionObject, func_closure));
    AT(TupleItems, offsetof(PyTupleObject, ob_item));
#if PY_MINOR_VERSION <= 10
    AT(FrameGenerator, offsetof(PyFrameObject, f_gen));
    AT(GeneratorFrame, offsetof(PyGenObject, gi_frame));
    AT(FrameLocals, offsetof(PyFrameObject, f_localsplus));
#else
    AT(GeneratorFrame, offsetof(PyGenObject, gi_iframe));
    AT(FrameLocals, offsetof(_PyInterpreterFrame, localsplus));
#endif
#if PY_MINOR_VERSION == 9
    AT(FrameTop, offsetof(PyFrameObject, f_stacktop));
#elif PY_MINOR_VERSION == 10
    AT(FrameDepth, offsetof(PyFrameObject, f_stackdepth));
    AT(FrameStack, offsetof(PyFrameObject, f_valuestack));
#elif PY_MINOR_VERSION <= 13
    AT(FrameDepth, offsetof(_PyInterpreterFrame, stacktop));
#else
    AT(FrameTop, offsetof(_PyInterpreterFrame, stackpointer));
    AT(ThreadTask, offsetof(_PyThreadStateImpl, asyncio_running_task));
#endif
    /* Inline functions have these two: _PyObject_ValuesPointer and _PyObject_DictOrValuesPointer. */
#if PY_MINOR_VERSION == 11
    AT(ValuesBefore, 4 * sizeof(void *));
#elif PY_MINOR_VERSION == 12
    AT(ValuesBefore, 3 * sizeof(void *));
#elif PY_MINOR_VERSION >= 13
    AT(InlineValues, sizeof(PyObject) + offsetof(PyDictValues, values));
#endif
}

static void objects(void) {
    FIELD(thread_interpreter, offsetof(PyThreadState, interp));
#if PY_MINOR_VERSION <= 11
    FIELD(interpreter_modules, offsetof(PyInterpreterState, modules));
#else
    FIELD(interpreter_modules, offsetof(PyInterpreterState, imports.modules));
#endif
    FIELD(type_size, offsetof(PyTypeObject, tp_basicsize));
    FIELD(type_dict_offset, offsetof(PyTypeObject, tp_dictoffset));
    FIELD(type_keys, offsetof(PyHeapTypeObject, ht_cached_keys));
    FIELD(dict_keys, offsetof(PyDictObject, ma_keys));
    FIELD(dict_values, offsetof(PyDictObject, ma_values));
#if PY_MINOR_VERSION <= 10
    /* No installed header has these. The struct is five words, as in Objects/dict-common.h. */
    FIELD(keys_size, 1 * sizeof(void *));
    FIELD(keys_kind, 0);
    FIELD(keys_count, 4 * sizeof(void *));
    FIELD(keys_indices, 5 * sizeof(void *));
    FIELD(values_array, 0);
#else
    FIELD(keys_size, offsetof(PyDictKeysObject, dk_log2_index_bytes));
    FIELD(keys_kind, offsetof(PyDictKeysObject, dk_kind));
    FIELD(keys_count, offsetof(PyDictKeysObject, dk_nentries));
    FIELD(keys_indices, offsetof(PyDictKeysObject, dk_indices));
    FIELD(values_array, offsetof(PyDictValues, values));
#endif
#if PY_MINOR_VERSION <= 10
    FIELD(before_object, 0);
#elif PY_MINOR_VERSION == 12
    /* An inline function has this number: _PyObject_DictOrValuesPointer. */
    FIELD(before_object, 3 * sizeof(void *));
#else
    FIELD(before_object, -MANAGED_DICT_OFFSET);
#endif
}

int main(void) {
#ifdef Py_GIL_DISABLED
    const char *is_free_threaded = "true";
#else
    const char *is_free_threaded = "false";
#endif
    printf("    Layout {\n        minor: %d,\n", PY_MINOR_VERSION);
    printf("        is_free_threaded: %s,\n        offsets: &[\n", is_free_threaded);
    frames();
    code();
    strings();
    tasks();
    printf("        ],\n        objects: Objects {\n");
    objects();
    printf("        },\n    },\n");
    return 0;
}
