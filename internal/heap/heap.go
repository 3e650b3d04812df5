// Package heap paces the garbage collector of a process that holds messages.
package heap

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"example.com/halfway/internal/wait"
)

const (
	largeBytes   = 128 << 20
	largePercent = 60
	interval     = 500 * time.Millisecond
)

// Pace lets a large heap grow by 60% between collections, in place of doubling,
// until ctx ends. A backlog's index is long-lived, and memory is what bounds it.
// If GOGC is set, that decides.
func Pace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const usualPercent = 100
	defer debug.SetGCPercent(usualPercent)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	percent := usualPercent
	for range wait.Every(ctx, interval) {
		want := usualPercent
		if metrics.Read(live); live[0].Value.Uint64() > largeBytes {
			want = largePercent
		}
		if want != percent { // setting it stops the world
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}
