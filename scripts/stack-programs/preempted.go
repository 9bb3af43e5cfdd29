// A goroutine spins without a call, on the only processor. The program ends only if Go's own SIGURG preempts it.
package main

// static int twice(int number) { return 2 * number; }
import "C"

import (
	"fmt"
	"runtime"
	"time"
)

//go:noinline
func spin() {
	for {
	}
}

func main() {
	runtime.GOMAXPROCS(1)
	go spin()
	for round := 0; round < 20; round++ {
		time.Sleep(time.Millisecond)
		// A collection must stop every goroutine.
		runtime.GC()
	}
	fmt.Println(C.twice(21))
}
