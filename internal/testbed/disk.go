package testbed

import (
	"fmt"
	"os/exec"
)

// SmallDisk returns a folder on an empty file system of that size, on Linux. It is
// mounted in a namespace of its own, which ends with the test.
func SmallDisk(t T, megabytes int) string {
	t.Helper()
	folder := t.TempDir()
	command := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec",
		fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0"; echo '{"event":"ready"}'; exec cat`, megabytes), folder)
	if _, err := command.StdinPipe(); err != nil { // so that cat does not outlive this process
		t.Fatalf("%v", err)
	}
	holder := Start(t, command)
	holder.Event("ready")
	return fmt.Sprintf("/proc/%d/root%s", holder.PID(), folder)
}
