package pebblestore

import (
	"context"
	"math/rand/v2"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Memory is a disk for tests: it lives in memory, and can fill up and lose power.
type Memory struct{ files *vfs.MemFS }

// NewMemory returns an empty disk.
func NewMemory() *Memory { return &Memory{vfs.NewCrashableMem()} }

// Open opens the one store on m, with default options.
func (m *Memory) Open(ctx context.Context) (*Store, error) {
	return Open(ctx, "store", Options{Memory: m})
}

// Crash returns the disk that a power cut would leave now: everything synced,
// and about keepPercent of the rest, chosen by seed. A store that is open on m
// goes on unharmed and must still be closed.
func (m *Memory) Crash(keepPercent int, seed uint64) *Memory {
	return &Memory{m.files.CrashClone(vfs.CrashCloneCfg{
		UnsyncedDataPercent: keepPercent,
		RNG:                 rand.New(rand.NewPCG(seed, 0)),
	})}
}

// SetFreeBytes sets the free space that m reports. Room follows within a second.
func (m *Memory) SetFreeBytes(free uint64) {
	const total = 1 << 40
	m.files.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: free, TotalBytes: total, UsedBytes: total - free})
}
