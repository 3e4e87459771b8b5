// Allocates through cgo. Each size tells which function did it.
package main

// #include <stdlib.h>
// void growStack(void);
// static void grab(size_t size) { void *volatile block = malloc(size); (void)block; }
// static void grab_after_callback(size_t size) { growStack(); grab(size); }
import "C"

var sink byte

//go:noinline
func plain() { C.grab(10001) }

//go:noinline
func largeFrame(index int) {
	var buffer [60000]byte
	buffer[index] = 1
	C.grab(10002)
	sink = buffer[index+1]
}

//go:noinline
func movedStack() { C.grab_after_callback(10003) }

//go:noinline
func worker(done chan bool) {
	movedStack()
	done <- true
}

func main() {
	done := make(chan bool)
	plain()
	largeFrame(int(sink))
	go worker(done)
	<-done
}
