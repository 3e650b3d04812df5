package testbed

import "syscall"

// DiskUsage returns the used and the free bytes of a folder's file system.
func DiskUsage(t T, folder string) (used, free int64) {
	t.Helper()
	var disk syscall.Statfs_t
	if err := syscall.Statfs(folder, &disk); err != nil {
		t.Fatalf("%v", err)
	}
	return int64(disk.Blocks-disk.Bfree) * int64(disk.Bsize), int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // its type differs by processor
}
