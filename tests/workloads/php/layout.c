/* Prints one entry of profiler/src/runtimes/php/layouts.rs, from the headers of one PHP. */
#include <main/php.h>
#include <stddef.h>
#include <stdio.h>
#undef printf

#define AT(name, value) printf("            (%s, %zu),\n", #name, (size_t)(value))
#define LAST(a, b) ((a) > (b) ? (a) : (b))

int main(void) {
    printf("    Layout {\n        minor: %d,\n        interface: %d,\n        offsets: &[\n", PHP_MINOR_VERSION, ZEND_MODULE_API_NO);
    AT(CurrentFrame, offsetof(zend_executor_globals, current_execute_data));
    AT(FrameLen, offsetof(zend_execute_data, prev_execute_data) + 8);
    AT(FrameInstruction, offsetof(zend_execute_data, opline));
    AT(FrameFunction, offsetof(zend_execute_data, func));
    AT(FrameFlags, offsetof(zend_execute_data, This.u1.type_info));
    AT(FramePrevious, offsetof(zend_execute_data, prev_execute_data));
    AT(TopBit, __builtin_ctz(ZEND_CALL_TOP));
    AT(CommonLen, LAST(offsetof(zend_op_array, function_name), offsetof(zend_op_array, scope)) + 8);
    AT(ScriptedLen, offsetof(zend_op_array, line_start) + 8);
    AT(FunctionName, offsetof(zend_op_array, function_name));
    AT(FunctionClass, offsetof(zend_op_array, scope));
    AT(FunctionFile, offsetof(zend_op_array, filename));
    AT(FunctionLine, offsetof(zend_op_array, line_start));
    AT(FunctionCode, offsetof(zend_op_array, opcodes));
    AT(FunctionCodeCount, offsetof(zend_op_array, last));
    AT(InstructionLen, sizeof(zend_op));
    AT(InstructionLine, offsetof(zend_op, lineno));
    AT(ClassName, offsetof(zend_class_entry, name));
    AT(TextHash, offsetof(zend_string, h));
    AT(TextLength, offsetof(zend_string, len));
    AT(TextData, offsetof(zend_string, val));
    printf("        ],\n    },\n");
    return 0;
}
