// A file that exports a function to C may define none in C, so this is apart from through_cgo.go.
package main

import "C"

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

//export growStack
func growStack() { descend(20000) }
