//go:build unix

package node

import (
	"math"
	"syscall"
)

func descriptorLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for an unknown resource
	return int(min(limit.Cur, math.MaxInt32))
}
