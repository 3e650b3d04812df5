//go:build linux && amd64

package soak_test

import (
	"net/http"
	"syscall"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// faults are those that leave the nodes and agents alive.
func (r *rig) faults() []func() {
	faults := []func(){r.freezeNode, r.freezeAgent, r.stepClocks}
	if r.lab != nil {
		return append(faults, r.dropPath, r.cutPath, r.blinkPath, r.moveHost)
	}
	if r.postgres != nil {
		faults = append(faults, r.crashDatabase)
	}
	return append(faults, r.cutLines, r.silenceLine, r.fillDisk)
}

func (r *rig) kills() []func() {
	kills := []func(){r.killNode, r.killAgents}
	if r.lab == nil && r.postgres == nil {
		kills = append(kills, r.killNodeOnFullDisk)
	}
	return kills
}

func (r *rig) announce(format string, args ...any) {
	r.Helper()
	r.Logf(time.Now().Format(time.TimeOnly)+" "+format, args...)
}

// outage is at times longer than a lease or a lock, and always within a link's resume period.
func (r *rig) outage() time.Duration {
	return pick(r.random, []time.Duration{0, time.Second, 2 * time.Second, 7 * time.Second})
}

func (r *rig) killNode() {
	node, outage := pick(r.random, r.nodes), r.outage()
	r.announce("kill node %s for %s", node.Address, outage)
	expectSound(r.T, node.Process)
	node.Kill()
	time.Sleep(outage)
	node.Restart()
}

func (r *rig) killAgents() {
	for _, a := range r.agents {
		if a.mortal {
			r.announce("kill %v", a.args[:2])
			expectSound(r.T, a.Process)
			a.Kill()
			a.Service = a.user.Serve(a.args...)
			r.awaitProgress()
		}
	}
}

func (r *rig) freezeNode()  { r.freeze(pick(r.random, r.nodes).Process) }
func (r *rig) freezeAgent() { r.freeze(pick(r.random, r.agents).Process) }

func (r *rig) freeze(p *testbed.Process) {
	outage := r.outage() + time.Second
	r.announce("freeze %s for %s", p, outage)
	p.Signal(syscall.SIGSTOP)
	time.Sleep(outage)
	p.Signal(syscall.SIGCONT)
}

func (r *rig) cutLines() {
	r.announce("cut every line")
	for _, line := range r.lines {
		line.Cut()
	}
}

func (r *rig) silenceLine() {
	line := pick(r.random, r.lines)
	r.announce("silence line %s", line.Address)
	line.Silence()
}

// stepClocks leaves each machine with a wrong time of its own, until the next step.
func (r *rig) stepClocks() {
	var steps []time.Duration
	for _, c := range r.clocks {
		steps = append(steps, time.Duration(r.random.IntN(41)-20)*time.Minute)
		c.set(steps[len(steps)-1])
	}
	r.announce("set the clocks to %v", steps)
	// This shows that the step has reached the process.
	for i, node := range r.nodes {
		date, err := http.ParseTime(testbed.Fetch(r, r.web, "GET", "http://"+node.Admin+"/healthz", "").Header.Get("Date"))
		if assert.OK(r.T, err); (time.Until(date) - steps[i]).Abs() > time.Minute/2 {
			r.Errorf("node %d says that it is %s", i, date)
		}
	}
}

func (r *rig) crashDatabase() {
	outage := r.outage()
	r.announce("crash the database for %s", outage)
	r.postgres.Crash()
	time.Sleep(outage)
	r.postgres.Restart()
}
