package cluster_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

var seed = flag.Uint64("seed", 1, "of the order of faults, and of which node each request goes to")

func (w *workload) killOwner() {
	owner := w.nodes[w.owner("default")]
	owner.Kill()
	time.Sleep(100 * time.Millisecond) // for answers that were on their way
	w.progress()
	owner.Restart()
}

func (w *workload) freezeOwner() {
	owner := w.nodes[w.owner("default")]
	owner.Signal(syscall.SIGSTOP)
	time.Sleep(time.Second)
	w.progress()
	owner.Signal(syscall.SIGCONT)
}

// cutOffOwner holds back one of its commits until another node has taken over and
// written in the same place. The next owner then reads what the store really has.
func (w *workload) cutOffOwner() {
	w.hoarding.Store(true)
	line := w.lines[w.owner("default")]
	w.progress()
	line.Pause()
	time.Sleep(time.Second)
	w.progress()
	line.Resume()
	testbed.Eventually(w, "the node has joined again", func() bool { return len(w.members()) == len(w.nodes) })
	successor := w.nodes[w.owner("default")]
	successor.Stop()
	successor.Restart()
	w.hoarding.Store(false)
}

func (w *workload) crashDatabase() {
	w.postgres.Crash()
	w.postgres.Restart()
}

func TestNothingIsLostUnderFaults(t *testing.T) {
	t.Parallel()
	w := startWorkload(start(t), *seed)
	faults := []func(){w.killOwner, w.freezeOwner, w.cutOffOwner, w.crashDatabase}
	for _, i := range rand.New(rand.NewPCG(*seed, 0)).Perm(len(faults)) {
		w.progress()
		faults[i]()
	}
	w.progress()
	for _, promise := range w.settle(testbed.Patience) {
		t.Error(promise)
	}
}

// The ledger is only worth something if it notices what fencing prevents.
func TestTheLedgerFailsWithoutFencing(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.must(pgtest.Exec(r.database, `DO $$ BEGIN EXECUTE replace(pg_get_functiondef('halfway_commit'::regproc),
		'IF stored IS DISTINCT', 'IF NOT condition_shared[i] AND stored IS DISTINCT'); END $$`))
	// The commit that is held back may happen to be one that does no harm.
	for range 5 {
		w := startWorkload(r, *seed)
		w.progress()
		w.cutOffOwner()
		if broken := w.settle(10 * time.Second); len(broken) > 0 {
			t.Logf("as it should: %s, and %d more", broken[0], len(broken)-1)
			return
		}
		r.nodes[0].Operator.Run("queue", "delete", "work", "--yes")
		r.nodes[0].Operator.Run("queue", "delete", "turns", "--yes")
	}
	t.Error("a late commit of the former owner went unnoticed")
}

func TestRollingRestartUnderLoad(t *testing.T) {
	t.Parallel()
	r := start(t)
	w := startWorkload(r, *seed)
	progress, finish := r.tunnel("a", 0, 1)
	for _, node := range r.nodes {
		// Well inside the drain timeout: its agents have moved, and not been waited out.
		r.within(5*time.Second, "handing over", func() {
			if status := node.Stop(); status != 0 {
				t.Errorf("exit status %d", status)
			}
			w.progress()
		})
		progress()
		node.Restart()
		time.Sleep(time.Second) // for the agents to hear that it is back
	}
	finish()
	for _, promise := range w.settle(testbed.Patience) {
		t.Error(promise)
	}
}

func TestCrashIsRiddenOut(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.nodes[0].Operator.Run("queue", "create", "q")
	owner := r.owner("default")
	other := (owner + 1) % len(r.nodes)
	progress, finish := r.tunnel("a", owner, owner)

	trust := r.nodes[other].TLS()
	client, err := azservicebus.NewClientFromConnectionString(r.nodes[other].Operator.ConnectionString(), &azservicebus.ClientOptions{TLSConfig: trust})
	r.must(err)
	defer client.Close(t.Context())
	sender, err := client.NewSender("q", nil)
	r.must(err)
	receiver, err := client.NewReceiverForQueue("q", nil)
	r.must(err)
	r.must(sender.SendMessage(t.Context(), &azservicebus.Message{Body: []byte("before")}, nil))

	r.nodes[owner].Kill()
	sent := make(chan error)
	go func() { sent <- sender.SendMessage(t.Context(), &azservicebus.Message{Body: []byte("after")}, nil) }()
	r.within(10*time.Second, "resuming", func() {
		testbed.Eventually(t, "the queue answers", func() bool { return r.request(t.Context(), other, "GET", "/q/messages", "").Status == http.StatusOK })
	})
	r.must(<-sent)
	var got []string
	for len(got) < 2 {
		messages, err := receiver.ReceiveMessages(t.Context(), 2, nil)
		r.must(err)
		for _, m := range messages {
			got = append(got, string(m.Body))
			r.must(receiver.CompleteMessage(t.Context(), m, nil))
		}
	}
	if fmt.Sprint(got) != "[before after]" {
		t.Error(got)
	}
	// The agents' own node stays dead: they have gone to one that it told them of.
	progress()
	finish()
}

func TestWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	r := start(t)
	operator := r.nodes[0].Operator
	operator.Run("queue", "create", "q")
	before := fmt.Sprint(r.members())
	progress, finish := r.tunnel("a", 0, 1)

	r.postgres.Stop()
	for deadline := time.Now().Add(7 * time.Second); time.Now().Before(deadline); progress() {
		for node := range r.nodes {
			if answer := r.request(t.Context(), node, "POST", "/q/messages", "x"); answer.Status != http.StatusServiceUnavailable {
				t.Fatalf("a send to node %d: %d %s", node, answer.Status, answer.Body)
			}
		}
	}
	if listing := operator.Run("ls"); !strings.Contains(listing, "listeners: 1") {
		t.Errorf("the registry: %s", listing)
	}
	r.postgres.Restart()
	for node := range r.nodes {
		r.awaitSend(node, "q")
	}
	if stall, after := finish(), fmt.Sprint(r.members()); stall > 3*time.Second || after != before {
		t.Errorf("the tunnel stalled for %s; the cluster was %s and is %s", stall, before, after)
	}
}
