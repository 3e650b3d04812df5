// Package procstat reads what running processes have used, from Linux's /proc.
// A process that has ended counts as nothing.
package procstat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Tree returns the given processes and their living descendants.
func Tree(pids ...int) []int {
	children := map[int][]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		parent := int(statSum(pid, parentField))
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

// CPUSeconds sums the user and system time of the processes, in steps of 10 ms.
func CPUSeconds(pids ...int) float64 {
	const ticksPerSecond = 100
	var ticks float64
	for _, pid := range pids {
		ticks += statSum(pid, userTimeField, systemTimeField)
	}
	return ticks / ticksPerSecond
}

// RSS sums the resident memory of the processes, in bytes.
func RSS(pids ...int) float64 { return statusBytes("VmRSS:", pids) }

// PeakRSS sums the most resident memory that each process has had, in bytes.
func PeakRSS(pids ...int) float64 { return statusBytes("VmHWM:", pids) }

// Fields of /proc/PID/stat, counted from the one after the command's name.
const (
	parentField     = 1
	userTimeField   = 11
	systemTimeField = 12
)

func statSum(pid int, indexes ...int) (sum float64) {
	stat := read(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	for _, i := range indexes {
		if i < len(fields) {
			value, _ := strconv.ParseFloat(fields[i], 64)
			sum += value
		}
	}
	return sum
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
