package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"phaseprof"
)

var prices sync.Mutex

func refreshPrices(begun chan<- bool) {
	prices.Lock()
	begun <- true
	spin(150 * time.Millisecond)
	prices.Unlock()
}

func price() {
	prices.Lock()
	defer prices.Unlock()
}

func receive(from <-chan bool) { <-from }
func fetch(from *os.File)      { from.Read(make([]byte, 1)) }
func rest()                    { time.Sleep(150 * time.Millisecond) }

func tell(function, class string, wait func()) {
	start := time.Now()
	wait()
	fmt.Println(function, class, time.Since(start).Nanoseconds())
}

// Waits for a mutex once, for a channel too often to take each stack, for a peer and for a timer.
func waits() {
	signals := make(chan bool)
	go refreshPrices(signals)
	<-signals
	_, end := phaseprof.Interval(context.Background(), "request")
	tell("main.price", "lock", price)
	end()

	go func() {
		for turn := 0; turn < 4000; turn++ {
			spin(200 * time.Microsecond)
			signals <- true
			time.Sleep(time.Microsecond)
		}
	}()
	tell("main.receive", "lock", func() {
		for turn := 0; turn < 4000; turn++ {
			receive(signals)
		}
	})

	reader, writer, _ := os.Pipe()
	time.AfterFunc(150*time.Millisecond, func() { writer.Write([]byte{1}) })
	tell("main.fetch", "poll", func() { fetch(reader) })
	tell("main.rest", "sleep", rest)
}
