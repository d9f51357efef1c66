// Go's chains. Tests know the lines by the comments at their ends.
package main

import "os"

type cart struct{ total int }

// It has no frame, so a walk by frame pointers would skip its caller.
//
//go:noinline
func count(turns int) (sum int) {
	for turn := 0; turn < turns; turn++ {
		sum ^= turn*sum + 1
	}
	return sum
}

func (c *cart) add() {
	c.total += count(1_200_000_000) // main.(*cart).add
}

//go:noinline
func pay(c *cart) {
	c.add() // main.pay
}

//go:noinline
func shopper(done chan bool) {
	pay(&cart{})
	done <- true
}

func main() {
	if len(os.Args) > 1 {
		done := make(chan bool)
		go shopper(done)
		<-done
		return
	}
	pay(&cart{}) // main.main
}
