// Writes two of Go's own profiles: "heap", in which keep holds 7 MiB, and "cpu", of spin on the
// route /users.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
)

var kept [7][]byte
var sink uint64

//go:noinline
func keep() {
	for index := range kept {
		kept[index] = make([]byte, 1<<20)
	}
}

//go:noinline
func spin(context.Context) {
	var usage syscall.Rusage
	for usage.Utime.Nano() < 200e6 {
		for step := uint64(0); step < 1e6; step++ {
			sink = sink*31 + step
		}
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	check(err)
	return file
}

func main() {
	runtime.MemProfileRate = 1
	keep()
	runtime.GC()
	check(pprof.WriteHeapProfile(create("heap")))

	check(pprof.StartCPUProfile(create("cpu")))
	pprof.Do(context.Background(), pprof.Labels("route", "/users"), spin)
	pprof.StopCPUProfile()
}
