package natlab

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// inside calls open on a thread that has joined a network namespace. Sockets
// stay in the namespace where they were made.
func inside[T any](namespace string, open func() (T, error)) (opened T, err error) {
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer home.Close()
		var target *os.File
		if target, err = os.Open("/run/netns/" + namespace); err != nil {
			return
		}
		defer target.Close()
		if err = unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
			err = fmt.Errorf("enter %s: %w", namespace, err)
			return
		}
		opened, err = open()
		// A thread that cannot go home stays locked, and ends with the goroutine.
		if stuck := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); stuck != nil {
			err = errors.Join(err, stuck)
			return
		}
		runtime.UnlockOSThread()
	})
	done.Wait()
	return opened, err
}
