// Runs under pprof labels, with no library.
package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"time"
)

//go:noinline
func spin() (sum int) {
	for start := time.Now(); time.Since(start) < 2*time.Millisecond; {
		for turn := 0; turn < 10000; turn++ {
			sum += turn
		}
	}
	return sum
}

func cart(context.Context)    { spin() }
func crowded(context.Context) { spin() }
func plain()                  { spin() }

func main() {
	few := pprof.Labels("route", "/cart é", "trace_id", strings.Repeat("1f", 16), "long", strings.Repeat("x", 5000), "raw", "\xff")
	var many []string
	for key := 0; key < 40; key++ {
		many = append(many, fmt.Sprint("key", key), fmt.Sprint(key))
	}
	for round := 0; round < 120; round++ {
		pprof.Do(context.Background(), few, cart)
		pprof.Do(context.Background(), pprof.Labels(many...), crowded)
		plain()
	}
}
