// Package phaseprof tells phaseprof what your program is doing, so that its samples say so.
//
// No call fails, waits for a profiler or needs one. It needs cgo, and the C library where pkg-config finds it.
package phaseprof

// #cgo pkg-config: phaseprof
// #include <phaseprof.h>
// #include <stdlib.h>
import "C"

import (
	"sync"
	"unsafe"
)

var names sync.Map

func withText(text string, use func(*C.char)) {
	copied := C.CString(text)
	defer C.free(unsafe.Pointer(copied))
	use(copied)
}

func intern(text string) (name C.phaseprof_name) {
	if known, ok := names.Load(text); ok {
		return known.(C.phaseprof_name)
	}
	withText(text, func(text *C.char) { name = C.phaseprof_intern(text) })
	// The library's table is bounded, and gives 0 once it is full.
	if name != 0 {
		names.Store(text, name)
	}
	return name
}

// SetProcessType declares what kind of process this is, such as "worker".
func SetProcessType(processType string) {
	withText(processType, func(text *C.char) { C.phaseprof_set_process_type(text) })
}

// SetAttribute describes the whole process. A later value replaces an earlier one.
func SetAttribute(key, value string) {
	withText(key, func(key *C.char) {
		withText(value, func(value *C.char) { C.phaseprof_set_attribute(key, value) })
	})
}

// Phase says that the process has reached a milestone. A repeat is ignored.
func Phase(name string) {
	C.phaseprof_phase(intern(name))
}

// Mark records this instant.
func Mark(name string) {
	C.phaseprof_mark(intern(name))
}

func now() uint64 {
	return uint64(C.phaseprof_now())
}

func markInterval(name string, start uint64) {
	C.phaseprof_mark_interval(intern(name), C.uint64_t(start), C.phaseprof_now())
}
