package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/procstat"
)

// Start runs a peer until the suite ends, and returns its process ID. Output that
// command does not claim is shown if the suite fails.
func (b *Bench) Start(command *exec.Cmd) int {
	output, err := os.Create(filepath.Join(b.TempDir(), "output"))
	b.Must(err)
	defer output.Close()
	if command.Stdout == nil {
		command.Stdout = output
	}
	if command.Stderr == nil {
		command.Stderr = output
	}
	b.Must(command.Start())
	b.Cleanup(func() {
		family := procstat.Tree(command.Process.Pid)
		signalAll(family, syscall.SIGTERM)
		deadline := time.AfterFunc(10*time.Second, func() { signalAll(family, os.Kill) })
		_ = command.Wait() // it was told to end
		deadline.Stop()
		if text, _ := os.ReadFile(output.Name()); b.Failed() && len(text) > 0 {
			b.Logf("%s ended its output with:\n%s", command.Path, text[max(0, len(text)-2000):])
		}
	})
	return command.Process.Pid
}

func signalAll(pids []int, signal os.Signal) {
	for _, pid := range slices.Backward(pids) {
		if process, err := os.FindProcess(pid); err == nil {
			_ = process.Signal(signal) // it may have ended already
		}
	}
}

// FreeAddress returns a loopback address on which nothing listens, for a peer that
// cannot choose its own port.
func (b *Bench) FreeAddress() *net.TCPAddr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: testbed.FreePorts(b, 1)}
}

// Await waits until ready returns nil.
func (b *Bench) Await(what string, ready func() error) {
	for deadline := time.Now().Add(testbed.Patience); ; time.Sleep(20 * time.Millisecond) {
		err := ready()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || b.ctx.Err() != nil {
			b.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// AwaitPort waits until address accepts a connection.
func (b *Bench) AwaitPort(address string) {
	b.awaitPortVia((&net.Dialer{Timeout: time.Second}).Dial, address)
}

func (b *Bench) awaitPortVia(dial func(network, address string) (net.Conn, error), address string) {
	b.Await(address, func() error {
		conn, err := dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// WriteFile writes a private file in a new folder, and returns its path.
func (b *Bench) WriteFile(name, content string) string {
	path := filepath.Join(b.TempDir(), name)
	b.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
