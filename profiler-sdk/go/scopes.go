package phaseprof

import (
	"context"
	"encoding/hex"
	"runtime/pprof"
	"strconv"
)

// A scope is a pprof label, so it follows its goroutine and the goroutines that that starts. As with
// pprof.Do, it replaces the goroutine's labels with its context's, so pass the context on.
func scope(outer context.Context, key, value string) (context.Context, func()) {
	inner := pprof.WithLabels(outer, pprof.Labels(key, value))
	pprof.SetGoroutineLabels(inner)
	return inner, func() { pprof.SetGoroutineLabels(outer) }
}

// Activity gives this goroutine's samples an activity, until end is called.
func Activity(ctx context.Context, name string) (inner context.Context, end func()) {
	return scope(ctx, "phaseprof.activity/"+name, "")
}

// Value gives this goroutine's samples a named integer, until end is called.
func Value(ctx context.Context, name string, value int64) (inner context.Context, end func()) {
	return scope(ctx, "phaseprof.value/"+name, strconv.FormatInt(value, 10))
}

// Span gives this goroutine's samples the ids of a trace and a span, until end is called.
func Span(ctx context.Context, traceID [16]byte, spanID [8]byte) (inner context.Context, end func()) {
	return scope(ctx, "phaseprof.span", hex.EncodeToString(append(traceID[:], spanID[:]...)))
}

// Interval records a marker from now until end is called. The samples during it are this goroutine's.
func Interval(ctx context.Context, name string) (inner context.Context, end func()) {
	key, start := "phaseprof.task/"+name, now()
	inner, leave := scope(ctx, key, strconv.FormatUint(start, 10))
	return inner, func() {
		leave()
		markInterval(key, start)
	}
}
