package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	t              T
	command        *exec.Cmd
	stdout, stderr output
	consumed       int // of stdout, by Event
	exited         chan struct{}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Start runs any program until the test ends, and shows its log if the test fails.
func Start(t T, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, exited: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &p.stdout
	}
	command.Stderr, command.WaitDelay = &p.stderr, time.Second
	if err := command.Start(); err != nil {
		t.Fatalf("start %s: %v", command.Path, err)
	}
	go func() {
		_ = command.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		const shown = 4000
		if p.Kill(); t.Failed() && p.Log() != "" {
			log := p.Log()
			t.Logf("%s logged:\n%s", p, log[max(0, len(log)-shown):])
		}
	})
	return p
}

func (p *Process) String() string { return fmt.Sprintf("%.120s", strings.Join(p.command.Args, " ")) }

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Output is the standard output so far.
func (p *Process) Output() string { return p.stdout.String() }

// Log is the standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not end", p)
	}
	return p.command.ProcessState.ExitCode()
}

// Event is a line that a command printed under --json, with each value as text.
type Event map[string]string

// Event waits for the next event of that name, passing over others.
func (p *Process) Event(name string) (found Event) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s prints the event %q", p, name), func() bool {
		exited := p.Exited()
		for line := range strings.Lines(p.Output()[p.consumed:]) {
			if !strings.HasSuffix(line, "\n") {
				break
			}
			p.consumed += len(line)
			var fields map[string]any
			if json.Unmarshal([]byte(line), &fields) == nil && fields["event"] == name {
				found = Event{}
				for key, value := range fields {
					found[key] = fmt.Sprint(value)
				}
				return true
			}
		}
		if exited {
			p.t.Fatalf("%s exited with status %d before the event %q", p, p.Wait(), name)
		}
		return false
	})
	return found
}

// AwaitLog waits until the standard error contains text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s logs %q", p, text), func() bool { return strings.Contains(p.Log(), text) })
}

// Memory returns a figure of /proc/PID/status, such as VmRSS or VmHWM, in bytes.
func (p *Process) Memory(field string) (size int64) {
	p.t.Helper()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, rest, _ := strings.Cut(string(status), field+":")
	if _, err := fmt.Sscan(rest, &size); err != nil {
		p.t.Fatalf("read %s of %s: %v", field, p, err)
	}
	return size << 10
}

// Descriptors counts the process's open files and sockets.
func (p *Process) Descriptors() int {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	return len(open)
}
