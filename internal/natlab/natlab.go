// Package natlab drives test/tools/natlab, which builds two hosts behind real
// Linux NATs, and a server, in network namespaces that no packet can leave.
// It is for tests and benchmarks, and needs root.
package natlab

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Kind is what a router does with UDP.
type Kind string

// The kinds, as test/tools/natlab describes them.
const (
	Open           Kind = "open"
	FullCone       Kind = "full-cone"
	PortRestricted Kind = "port-restricted"
	Sequential     Kind = "symmetric-sequential"
	Step           Kind = "symmetric-step"
	Random         Kind = "symmetric-random"
	UDPBlocked     Kind = "udp-blocked"
)

// Kinds returns every kind, the hardest last.
func Kinds() []Kind {
	return []Kind{Open, FullCone, PortRestricted, Sequential, Step, Random, UDPBlocked}
}

// Host is one of a lab's namespaces.
type Host string

// The hosts.
const (
	A      Host = "a"
	B      Host = "b"
	Server Host = "server"
)

// The server's two addresses.
const (
	ServerIP      = "192.0.2.10"
	OtherServerIP = "192.0.2.11"
)

// Traffic is what Block drops.
type Traffic string

// The kinds of traffic.
const (
	UDP        Traffic = "udp"
	ToServer   Traffic = "server"
	Direct     Traffic = "direct"
	DirectData Traffic = "direct-data" // packets as small as a probe pass
	DirectCut  Traffic = "direct-cut"  // not silently: the sender gets a reset or an ICMP error
)

// Config describes a lab.
type Config struct {
	A, B   Kind
	RTT    time.Duration // between A and B, relayed or direct
	Detour time.Duration // added to the direct round trip alone
	IPv6   string        // "open" or "firewalled" gives A and B public IPv6 addresses
	Strays bool          // each host makes an unrelated mapping every 20 ms
}

// Lab is a running lab.
type Lab struct {
	name, script string
	stop         context.CancelFunc
	workers      sync.WaitGroup
}

// Up builds a lab, which the caller must Close.
func Up(config Config) (*Lab, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module: %w", err)
	}
	lab := &Lab{
		name:   rand.Text()[:12],
		script: filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "test", "tools", "natlab"),
	}
	if err := lab.run([]string{
		fmt.Sprint("NATLAB_RTT=", config.RTT.Milliseconds()),
		fmt.Sprint("NATLAB_DETOUR=", config.Detour.Milliseconds()),
		"NATLAB_IPV6=" + config.IPv6,
	}, "up", string(config.A), string(config.B)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	lab.stop = stop
	if config.Strays {
		for _, host := range []Host{A, B} {
			if err := lab.startStrays(ctx, host); err != nil {
				_ = lab.Close()
				return nil, err
			}
		}
	}
	return lab, nil
}

// Close takes the lab down. Processes started in it are their starters' to end.
func (l *Lab) Close() error {
	l.stop()
	l.workers.Wait()
	return l.run(nil, "down")
}

// Block drops traffic in transit.
func (l *Lab) Block(traffic Traffic) error { return l.run(nil, "block", string(traffic)) }

// Unblock undoes Block.
func (l *Lab) Unblock(traffic Traffic) error { return l.run(nil, "unblock", string(traffic)) }

// Lose drops a share of the packets between A and B at random.
func (l *Lab) Lose(percent int) error { return l.run(nil, "lose", strconv.Itoa(percent)) }

// LoseAll is Lose for the packets to and from the server too.
func (l *Lab) LoseAll(percent int) error { return l.run(nil, "lose", strconv.Itoa(percent), "all") }

// Narrow limits each host's line, both ways.
func (l *Lab) Narrow(megabits int) error { return l.run(nil, "narrow", strconv.Itoa(megabits)) }

// Renumber gives A or B another address, as a move to another network would.
func (l *Lab) Renumber(host Host) error { return l.run(nil, "renumber", string(host)) }

// RouterIP returns the public address of A's or B's NAT.
func (l *Lab) RouterIP(host Host) net.IP {
	return net.ParseIP(map[Host]string{A: "198.51.100.2", B: "203.0.113.2"}[host])
}

// Prefix returns the words that, put before a command, run it on host as the same process.
func (l *Lab) Prefix(host Host) []string { return []string{"ip", "netns", "exec", l.namespace(host)} }

// Command returns a command that runs on host.
func (l *Lab) Command(host Host, words ...string) *exec.Cmd {
	words = append(l.Prefix(host), words...)
	return exec.Command(words[0], words[1:]...)
}

func (l *Lab) namespace(host Host) string { return "natlab-" + l.name + "-" + string(host) }

func (l *Lab) run(env []string, action string, args ...string) error {
	command := exec.Command(l.script, append([]string{action, l.name}, args...)...)
	command.Env = append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("natlab %s: %w: %s", action, err, output)
	}
	return nil
}
