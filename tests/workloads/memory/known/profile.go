//go:build !unprofiled

package main

import "runtime"

// The linker keeps the profile only if the program can read it.
func init() {
	runtime.MemProfile(nil, false)
	runtime.MemProfileRate = 16 << 10
}
