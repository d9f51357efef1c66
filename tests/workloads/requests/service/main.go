// `slow`: one request in fifty is slow in a function, beside a busy goroutine. `tasks`: goroutines take turns.
// `waits`: see waits.go.
package main

import (
	"context"
	"os"
	"sync"
	"time"

	"phaseprof"
)

//go:noinline
func spin(length time.Duration) (sum int) {
	for start := time.Now(); time.Since(start) < length; {
		for turn := 0; turn < 10000; turn++ {
			sum += turn
		}
	}
	return sum
}

func rebuildTemplate() { spin(120 * time.Millisecond) }
func first()           { spin(2 * time.Millisecond) }
func second()          { spin(2 * time.Millisecond) }
func neither()         { spin(2 * time.Millisecond) }

func turns(work func()) {
	for turn := 0; turn < 100; turn++ {
		work()
		time.Sleep(time.Millisecond)
	}
}

func labelled(name string, number byte, work func()) {
	ctx, end := phaseprof.Interval(context.Background(), name)
	defer end()
	ctx, end = phaseprof.Activity(ctx, name)
	defer end()
	ctx, end = phaseprof.Value(ctx, "number", int64(number))
	defer end()
	ctx, end = phaseprof.Span(ctx, [16]byte{15: number}, [8]byte{7: number})
	defer end()
	_, end = phaseprof.Value(ctx, "number", 9)
	end()
	turns(work)
}

func slow() {
	go turns(neither)
	for number := 0; number < 200; number++ {
		_, end := phaseprof.Interval(context.Background(), "request")
		if number%50 == 7 {
			rebuildTemplate()
		}
		spin(500 * time.Microsecond)
		end()
		time.Sleep(3 * time.Millisecond)
	}
}

func main() {
	phaseprof.SetAttribute("version", "1.4")
	phaseprof.Phase("serve")
	phaseprof.Mark("ready")
	spin(100 * time.Millisecond)
	time.Sleep(500 * time.Millisecond)
	if mode, ok := map[string]func(){"slow": slow, "waits": waits}[os.Args[1]]; ok {
		mode()
		return
	}
	var group sync.WaitGroup
	group.Add(2)
	go func() { defer group.Done(); labelled("first", 1, first) }()
	go func() { defer group.Done(); labelled("second", 2, second) }()
	turns(neither)
	group.Wait()
}
