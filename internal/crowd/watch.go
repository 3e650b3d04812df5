package crowd

import (
	"math"
	"sync"
	"time"
)

// Watch keeps the seat marked by whether it is in use, and calls expire once it has
// not been for limit, or never if that is 0. used reports whether anything has
// happened since it was last called.
func (s *Seat) Watch(limit time.Duration, used func() bool, expire func()) (stop func()) {
	const looks, longestInterval = 8, 10 * time.Second
	if limit <= 0 {
		limit = math.MaxInt64
	}
	interval := min(limit/looks, longestInterval)
	var mu sync.Mutex
	var timer *time.Timer
	lastUsed, idle, stopped := time.Now(), false, false
	look := func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case stopped:
			return
		case used():
			lastUsed, idle = time.Now(), false
			s.Mark(false)
		case time.Since(lastUsed) >= limit:
			expire()
			return
		case !idle:
			idle = true
			s.Mark(true)
		}
		timer.Reset(interval)
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, look)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
