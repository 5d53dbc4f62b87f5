// Passes a number along a chain of goroutines while another spins without ever yielding.
// On one CPU, the chain and the garbage collector get to run only if signals preempt that loop.
package main

import (
	"fmt"
	"runtime"
	"time"
)

const links = 10000

func main() {
	go func() {
		for {
		}
	}()
	time.Sleep(20 * time.Millisecond)

	first := make(chan int)
	last := first
	for i := 1; i <= links; i++ {
		next := make(chan int)
		go func(add int, in, out chan int) { out <- add + <-in }(i, last, next)
		last = next
	}
	runtime.GC()
	first <- 0
	fmt.Printf("%d goroutines summed to %d\n", links, <-last)
}
