// Go that calls C, and C that calls Go back.
package main

// void c_outer(void);
// void c_calls_back(void);
import "C"
import "os"

var total int

//go:noinline
func count(turns int) (sum int) {
	for turn := 0; turn < turns; turn++ {
		sum ^= turn*sum + 1
	}
	return sum
}

//export calledBack
func calledBack() {
	total = count(3_000_000_000)
}

func main() {
	if len(os.Args) > 1 {
		C.c_calls_back()
	} else {
		C.c_outer()
	}
}
