// Made go_heap.pb.gz, with Go 1.19: go run -trimpath go_heap.go >go_heap.pb.gz
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var blocks [100]*[4096]byte

//go:noinline
func fill() {
	for i := range blocks {
		blocks[i] = new([4096]byte)
	}
}

func main() {
	runtime.MemProfileRate = 1
	for round := 0; round < 3; round++ {
		fill()
	}
	runtime.GC()
	runtime.GC()
	pprof.WriteHeapProfile(os.Stdout)
}
