// As known.c, with no phases.
package main

import (
	"runtime"
	"runtime/debug"
	"time"
)

var kept [][]byte
var sink []byte

func filled(size int) []byte {
	bytes := make([]byte, size)
	for at := 0; at < size; at += 1024 {
		bytes[at] = 1
	}
	return bytes
}

// The sizes are among the allocator's own, so that it rounds none up.

//go:noinline
func keep() { kept = append(kept, filled(98304)) }

//go:noinline
func leak() { kept = append(kept, filled(40960)) }

//go:noinline
func churn() { sink = filled(2 << 20) }

func main() {
	for round := 0; round < 2000; round++ {
		keep()
	}
	// A leak would otherwise get pages that the churner had touched first.
	for round := 0; round < 2000; round++ {
		leak()
		time.Sleep(time.Millisecond)
	}
	for round := 0; round < 1000; round++ {
		churn()
	}
	sink = nil
	runtime.GC()
	debug.FreeOSMemory()
	time.Sleep(time.Second)
}
