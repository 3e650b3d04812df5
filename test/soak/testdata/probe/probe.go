// Package probe is linked into the soak's binary, and into no other. It lets the
// soak step the process's wall clock and ask what the process holds.
package probe

import (
	"encoding/json"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"unsafe"
)

// The runtime reads every clock by calling this address. Replacing it reaches the
// libraries too, and unlike a change to package time it recompiles nothing.
//
//go:linkname clockGettime runtime.vdsoClockgettimeSym
var clockGettime uintptr

// For clock_amd64.s.
var (
	kernelClock uintptr
	offset      *int64 // seconds, in a file that the soak writes
)

func steppedClock() uintptr

// Start must run before main.
func Start() {
	if path := os.Getenv("SOAK_CLOCK"); path != "" {
		file, err := os.Open(path)
		must(err)
		shared, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
		must(err)
		must(file.Close())
		offset, kernelClock = (*int64)(unsafe.Pointer(&shared[0])), clockGettime
		clockGettime = steppedClock()
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			report()
		}
	}()
}

func report() {
	runtime.GC()
	runtime.GC() // pools last for two
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var stacks strings.Builder
	must(pprof.Lookup("goroutine").WriteTo(&stacks, 1))
	must(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"event": "usage", "goroutines": runtime.NumGoroutine(), "heapKiB": memory.HeapAlloc >> 10, "stacks": stacks.String(),
	}))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
