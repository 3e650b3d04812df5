//go:build linux && amd64

package soak_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// rig is a deployment with its users at work.
type rig struct {
	*testing.T
	random *rand.Rand // for the faults alone

	nodes  []*testbed.Node
	urls   []string
	agents []*agent
	// lines lead from agents to nodes, and from nodes to the database.
	lines      []*testbed.Forwarder
	clocks     []clock // each node's, the listeners' and the consumers'
	postgres   *pgtest.Server
	database   string // its URL
	disk       string // of the store
	publicPort int

	// Behind NATs: the direct carrier that they allow, and the connect agent that is never killed.
	lab     *natlab.Lab
	carrier string
	held    *agent

	listeners, consumers testbed.Client
	web                  *http.Client
	token                string

	works   []work
	working context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	loops   uint64
}

// work is one kind of traffic.
type work struct {
	name     string
	progress func() int64
	stores   bool // it stops while the disk is full
	// finish, if set, checks the outcome, once the loops have stopped.
	finish func()
}

type agent struct {
	testbed.Service
	user testbed.Client
	args []string
	// mortal agents are killed. Connections through the others must survive everything.
	mortal   bool
	baseline usage // before its first connection
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, random: rand.New(rand.NewPCG(*seed, 0)), publicPort: testbed.FreePorts(t, 1)}
	r.working, r.stop = context.WithCancel(t.Context())
	return r
}

func startEmbedded(t *testing.T) *rig {
	r := newRig(t)
	r.disk = testbed.SmallDisk(t, 512)
	port := strconv.Itoa(r.publicPort)
	r.addNode("--data", filepath.Join(r.disk, "data"), "--public-ports", port+"-"+port)
	return r.admitUsers()
}

func startCluster(t *testing.T) *rig {
	r := newRig(t)
	r.disk = testbed.SmallDisk(t, 768)
	r.postgres = pgtest.StartIn(t, r.disk, "max_wal_size=64MB", "min_wal_size=32MB")
	r.database = r.postgres.NewDatabase()
	for range 3 {
		via, err := url.Parse(r.database)
		assert.OK(t, err)
		via.Host = r.addLine(testbed.FreeAddress(t), via.Host)
		r.addNode("--store", via.String())
	}
	return r.admitUsers()
}

func (r *rig) addLine(address, target string) string {
	r.lines = append(r.lines, testbed.StartForwarder(r, address, target))
	return address
}

func (r *rig) withOwnClock(c testbed.Client) testbed.Client {
	own := newClock(r.T)
	r.clocks = append(r.clocks, own)
	return c.With(own.variable())
}

// addNode names a line as the node's host, so that agents meet one wherever they are sent.
func (r *rig) addNode(flags ...string) {
	address := testbed.FreeAddress(r)
	flags = append(flags, "--listen", address, "--host", r.addLine(testbed.FreeAddress(r), address))
	r.nodes = append(r.nodes, r.withOwnClock(testbed.NewClient(r)).StartNode(flags...))
	r.urls = append(r.urls, "https://"+address+"/")
}

func (r *rig) admitUsers() *rig {
	first, last := r.nodes[0], r.nodes[len(r.nodes)-1]
	r.listeners, r.consumers = r.withOwnClock(first.Operator), r.withOwnClock(last.Operator)
	r.web = first.HTTP()
	r.token = testbed.JSON[struct{ Token string }](first.Operator, "token", "/", "--ttl", "720h").Token
	return r
}

func (r *rig) addAgent(user testbed.Client, mortal bool, args ...string) *agent {
	a := &agent{Service: user.Serve(args...), user: user, args: args, mortal: mortal}
	a.baseline = usageOf(a.Process)
	r.agents = append(r.agents, a)
	return a
}

// addTunnel returns its connect agent, whose address outlasts a restart.
func (r *rig) addTunnel(path, target string, mortal bool, flags ...string) *agent {
	expose := r.addAgent(r.listeners, mortal, append([]string{"expose", path, target}, flags...)...)
	if r.carrier == "quic" {
		expose.baseline.goroutines += 4 // quic-go's own, for the link that is yet to come
	}
	return r.addAgent(r.consumers, mortal, append([]string{"connect", path, testbed.FreeAddress(r)}, flags...)...)
}

func (r *rig) processes() (all []*testbed.Process) {
	for _, node := range r.nodes {
		all = append(all, node.Process)
	}
	for _, a := range r.agents {
		all = append(all, a.Process)
	}
	return all
}

// loop repeats a step until the work stops.
func (r *rig) loop(pause time.Duration, step func(*rand.Rand)) {
	r.loops++
	random := rand.New(rand.NewPCG(*seed, r.loops))
	r.workers.Go(func() {
		for r.working.Err() == nil {
			step(random)
			time.Sleep(pause)
		}
	})
}

// repeat is work of several loops, whose progress is the steps that succeed.
func (r *rig) repeat(name string, step func(*rand.Rand) bool) {
	var done atomic.Int64
	for range 3 {
		r.loop(50*time.Millisecond, func(random *rand.Rand) {
			if step(random) {
				done.Add(1)
			}
		})
	}
	r.works = append(r.works, work{name: name, progress: done.Load})
}

// request asks any node. The status is 0 if no whole answer came in time.
func (r *rig) request(random *rand.Rand, method, path, body string) testbed.Answer {
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	answer, _ := testbed.TryFetch(ctx, r.web, method, pick(random, r.urls)+path, body, "Authorization", r.token)
	return answer
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
