// Two goroutines on one thread wake each other. Prints the nanoseconds for each wait.
package main

import (
	"fmt"
	"runtime"
	"time"
)

const rounds = 100_000

func main() {
	runtime.GOMAXPROCS(1)
	time.Sleep(500 * time.Millisecond)
	there, back := make(chan bool), make(chan bool)
	go func() {
		for {
			back <- <-there
		}
	}()
	start := time.Now()
	for round := 0; round < rounds; round++ {
		there <- true
		<-back
	}
	fmt.Println(time.Since(start).Nanoseconds() / (2 * rounds))
}
