// Package procstat reads what running processes have used, on Linux.
// A process that has ended counts as nothing.
package procstat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Tree returns the given processes and their living descendants.
func Tree(pids ...int) []int {
	children := map[int][]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		parent := parentOf(pid)
		children[parent] = append(children[parent], pid)
	}
	tree := slices.Clone(pids)
	for i := 0; i < len(tree); i++ {
		for _, child := range children[tree[i]] {
			if !slices.Contains(tree, child) {
				tree = append(tree, child)
			}
		}
	}
	return tree
}

// CPUSeconds sums the user and system time of the processes.
func CPUSeconds(pids ...int) (seconds float64) {
	for _, pid := range pids {
		// The clock that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms.
		var used unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &used) == nil {
			seconds += time.Duration(used.Nano()).Seconds()
		}
	}
	return seconds
}

// RSS sums the resident memory of the processes, in bytes.
func RSS(pids ...int) float64 { return statusBytes("VmRSS:", pids) }

// OwnRSS is RSS without the pages of files, such as the program itself.
func OwnRSS(pids ...int) float64 { return statusBytes("RssAnon:", pids) }

// PeakRSS sums the most resident memory that each process has had, in bytes.
func PeakRSS(pids ...int) float64 { return statusBytes("VmHWM:", pids) }

func parentOf(pid int) (parent int) {
	stat := read(pid, "stat")
	var state string
	_, _ = fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+1:], &state, &parent)
	return parent
}

func statusBytes(label string, pids []int) (sum float64) {
	for _, pid := range pids {
		_, rest, _ := strings.Cut(read(pid, "status"), label)
		var kibibytes float64
		_, _ = fmt.Sscan(rest, &kibibytes)
		sum += kibibytes * 1024
	}
	return sum
}

func read(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}
