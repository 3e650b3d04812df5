package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"example.com/halfway/internal/testbed/assert"
)

// SmallDisk returns a folder on an empty file system of that size, on Linux. It is
// mounted in a namespace of its own, which ends with the test. If root made it, the
// user nobody can reach it too, as PostgreSQL needs.
func SmallDisk(t T, megabytes int) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "halfway-disk-") // TempDir is its owner's alone
	assert.OK(t, err)
	t.Cleanup(func() { _ = os.Remove(folder) })
	flags, become := []string{"--map-root-user"}, ""
	if os.Geteuid() == 0 {
		flags, become = nil, `setpriv --reuid="$(id -u nobody)" --regid="$(id -g nobody)" --clear-groups`
	}
	command := exec.Command("unshare", append(flags, "--mount", "sh", "-ec",
		fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0"; exec %s cat`, megabytes, become), folder)...)
	input, err := command.StdinPipe() // so that cat does not outlive this process
	assert.OK(t, err)
	holder := Start(t, command)
	fmt.Fprintln(input, `{"event":"ready"}`)
	holder.Event("ready")
	return fmt.Sprintf("/proc/%d/root%s", holder.PID(), folder)
}

// FillDisk is another program that takes all the space of a small disk, and
// whatever becomes free, until release is called or the test ends.
func FillDisk(t T, folder string) (release func()) {
	t.Helper()
	hog, err := os.Create(filepath.Join(folder, "hog"))
	assert.OK(t, err)
	block := make([]byte, 1<<20)
	fill := func() {
		for {
			if _, err := hog.Write(block); err != nil {
				return
			}
		}
	}
	fill()
	quit := make(chan struct{})
	var filling sync.WaitGroup
	filling.Go(func() {
		for {
			select {
			case <-time.After(2 * time.Millisecond):
				fill()
			case <-quit:
				return
			}
		}
	})
	release = sync.OnceFunc(func() {
		close(quit)
		filling.Wait()
		assert.OK(t, hog.Close())
		assert.OK(t, os.Remove(hog.Name()))
	})
	t.Cleanup(release)
	return release
}
