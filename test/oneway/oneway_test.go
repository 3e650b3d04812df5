// Package oneway tests one-way and multicast endpoints through the built binary and the Go packages.
package oneway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	listener "example.com/halfway/listener-agent"
)

func start(t *testing.T) *testbed.Node {
	t.Parallel()
	return testbed.StartNode(t)
}

// listen starts `halfway listen` as people do, without --json.
func listen(user testbed.Client, args ...string) *testbed.Process {
	p := testbed.Start(user.T, user.Command(append([]string{"listen"}, args...)...))
	p.AwaitLog("Listening at")
	return p
}

func prints(t *testing.T, p *testbed.Process, want string) {
	t.Helper()
	testbed.Eventually(t, "the listener prints enough", func() bool { return len(p.Output()) >= len(want) })
	if got := p.Output(); got != want {
		t.Fatalf("the listener printed %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
}

func numberedLines(count, width int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "%0*d\n", width, i)
	}
	return lines.String()
}

func poster(t *testing.T, node *testbed.Node, path string) func(body string, header ...string) testbed.Answer {
	web, token := node.HTTP(), node.Operator.Token(path)
	return func(body string, header ...string) testbed.Answer {
		return testbed.Fetch(t, web, http.MethodPost, node.URL("/"+path+"/messages"), body, append(header, "Authorization", token)...)
	}
}

func TestEveryWayToSend(t *testing.T) {
	node := start(t)
	p, sender, post := listen(node.Operator, "logs/app"), node.Operator.Key("writer", "send", "/logs"), poster(t, node, "logs/app")
	sender.Run("send", "logs/app", "an argument")
	sender.WithInput("two\nlines\n").Run("send", "logs/app")
	sender.WithInput("\uFEFFa\r\n\r\nb").Run("send", "logs/app", "--lines")
	if one, batch := post("posted"), post(`[{"Body":"c"},{"Body":"d"}]`, "Content-Type", schema.BatchType); one.Status != http.StatusCreated || batch.Status != http.StatusCreated {
		t.Fatalf("%+v, %+v", one, batch)
	}
	prints(t, p, "an argument\ntwo\\nlines\na\n\nb\nposted\nc\nd\n")
	if want := `halfway_oneway_messages_total{namespace="default"} 3`; !strings.Contains(node.Metrics(), want) {
		t.Errorf("the metrics lack %s: only what was posted passes the node in the clear", want)
	}

	exact := node.Operator.Serve("listen", "logs/raw")
	sender.WithInput("\xff\x00").Run("send", "logs/raw")
	if got := exact.Event("message"); got["bodyBase64"] != "/wA=" || got["key"] != "writer" {
		t.Errorf("got %v", got)
	}
	if status := p.Stop(); status != 0 {
		t.Errorf("listen ended with status %d", status)
	}
}

func TestRefusals(t *testing.T) {
	node := start(t)
	p, post := listen(node.Operator, "alerts"), poster(t, node, "alerts")
	pin := node.Operator.Serve("listen", "other", "--identity", filepath.Join(t.TempDir(), "other.pem")).Ready["fingerprint"]
	tooLarge := strings.Repeat("x", client.MaxMessage+1)
	for _, c := range []struct {
		user   testbed.Client
		args   string
		status int
		says   string
	}{
		{node.Operator, "listen alerts", 1, "already has a listener"},
		{node.Operator, "listen alerts --multicast", 1, "already has a listener"},
		{node.Operator, "send alerts text -p colour=red", 2, "only a body"},
		{node.Operator, "send alerts text --pin " + pin, 3, "not the pinned one"},
		{node.Operator, "send absent text --pin " + pin, 1, "nothing was sent"},
		{node.Operator.WithInput(tooLarge), "send alerts", 1, "at most 1 MiB"},
		{node.Operator.Key("reader", "listen", "/"), "send alerts text", 3, "lacks the send right"},
		{node.Operator.WithInput("text"), "connect alerts -", 1, "halfway send"},
	} {
		if got := c.user.Try(strings.Fields(c.args)...); got.Status != c.status || !strings.Contains(got.Stderr, c.says) {
			t.Errorf("%s: got %+v", c.args, got)
		}
	}
	anonymous := testbed.Fetch(t, node.HTTP(), http.MethodPost, node.URL("/alerts/messages"), "text")
	got := []int{anonymous.Status, post(tooLarge).Status, post("[", "Content-Type", schema.BatchType).Status, post(tooLarge[1:]).Status}
	if want := []int{401, 413, 400, 201}; !slices.Equal(got, want) {
		t.Errorf("got the statuses %v, want %v", got, want)
	}
	prints(t, p, tooLarge[1:]+"\n")
	p.Kill()
	testbed.Eventually(t, "a message to a dead listener is refused", func() bool { return post("text").Status == http.StatusBadGateway })
}

func TestMulticastReachesAllInOrder(t *testing.T) {
	node := start(t)
	var all []*testbed.Process
	for range 3 {
		all = append(all, listen(node.Operator, "news", "--multicast"))
	}
	lines := numberedLines(100_000, 100) // more than a backlog holds
	node.Operator.WithInput(lines).Run("send", "news", "--lines")
	for _, p := range all {
		prints(t, p, lines)
	}
	post := poster(t, node, "news")
	post("before")
	late := listen(node.Operator, "news", "--multicast")
	post("after")
	prints(t, late, "after\n")
	prints(t, all[0], lines+"before\nafter\n")
}

func TestAStoppedListenerHoldsUpNobody(t *testing.T) {
	const count, width = 30, 1 << 20
	node := start(t)
	quick, stopped, post := listen(node.Operator, "news", "--multicast"), node.Operator.Serve("listen", "news", "--multicast"), poster(t, node, "news")
	post("first")
	stopped.Event("message")
	stopped.Signal(syscall.SIGSTOP)
	body := strings.Repeat("x", width)
	for range count {
		post(body)
	}
	post("last")
	prints(t, quick, "first\n"+strings.Repeat(body+"\n", count)+"last\n")
	if result := node.Operator.Try("send", "news", "from an agent"); result.Status != 0 || !strings.Contains(result.Stderr, `dropped=1`) {
		t.Errorf("send: %+v", result)
	}

	stopped.Signal(syscall.SIGCONT)
	dropped, _ := strconv.Atoi(stopped.Event("dropped")["count"])
	testbed.Eventually(t, "it catches up", func() bool { return strings.Contains(stopped.Output(), `"last"`) })
	if received := strings.Count(stopped.Output(), `"xxx`); dropped == 0 || received+dropped != count {
		t.Errorf("it received %d and was told of %d dropped, of %d", received, dropped, count)
	}
	if got := regexp.MustCompile(`halfway_oneway_dropped_total\S+ (\d+)`).FindStringSubmatch(node.Metrics()); got[1] != strconv.Itoa(dropped) {
		t.Errorf("the node counted %s, and the listener %d", got[1], dropped)
	}
}

func TestSharedListenersRestartWithoutLoss(t *testing.T) {
	node := start(t)
	all := []*testbed.Process{listen(node.Operator, "jobs", "--shared"), listen(node.Operator, "jobs", "--shared")}
	sender := newSender(t, node, "jobs")
	ctx, stop := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	var sent int
	sending.Go(func() {
		for ; ctx.Err() == nil; sent++ {
			if err := sender.Send(t.Context(), []byte(strconv.Itoa(sent))); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(100 * time.Microsecond)
		}
	})
	for turn := range 4 {
		testbed.Eventually(t, "both listeners have messages", func() bool { return all[turn].Output() != "" && all[turn+1].Output() != "" })
		all[turn].Stop()
		all = append(all, listen(node.Operator, "jobs", "--shared"))
	}
	stop()
	sending.Wait()
	sender.Close(t.Context())
	var received []int
	for _, p := range all {
		p.Stop()
		var own []int
		for line := range strings.FieldsSeq(p.Output()) {
			number, _ := strconv.Atoi(line)
			own = append(own, number)
		}
		if received = append(received, own...); !slices.IsSorted(own) {
			t.Error("a listener's messages are out of order")
		}
	}
	slices.Sort(received)
	if total, distinct := len(received), len(slices.Compact(received)); total != sent || distinct != sent || sender.Dropped() != 0 {
		t.Errorf("sent %d, received %d, of them %d distinct; dropped %d", sent, total, distinct, sender.Dropped())
	}
}

func newSender(t *testing.T, node *testbed.Node, path string, options ...client.Option) *client.Sender {
	c, err := client.New(node.Credentials(node.Operator), options...)
	assert.OK(t, err)
	sender, err := c.Sender(t.Context(), path)
	assert.OK(t, err)
	t.Cleanup(func() {
		sender.Close(t.Context())
		_ = c.Close()
	})
	return sender
}

func receives(t *testing.T, receiver *listener.Receiver, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	if m, err := receiver.Receive(ctx); err != nil || string(m.Body) != want {
		t.Fatalf("got %q, %v; want %q", m.Body, err, want)
	}
}

// A listener sets the pace for as long as it keeps nobody else waiting.
func TestASlowListenerLosesMessagesOnlyBesideAQuickOne(t *testing.T) {
	const size, perSecond = 64 << 10, 100
	node := start(t)
	// count returns how many messages arrived before an empty one.
	count := func(pause time.Duration) <-chan int {
		receiver, err := listener.Multicast(t.Context(), node.Credentials(node.Operator), "feed")
		assert.OK(t, err)
		t.Cleanup(func() { receiver.Shutdown(canceled()) })
		counts := make(chan int, 2)
		go func() {
			for received := 0; ; time.Sleep(pause) {
				m, err := receiver.Receive(t.Context())
				if err != nil {
					return
				}
				if received++; len(m.Body) == 0 {
					counts <- received - 1
					received = 0
				}
			}
		}()
		return counts
	}
	flood := func(messages int) {
		sender := newSender(t, node, "feed")
		assert.OK(t, sender.Send(t.Context(), append(slices.Repeat([][]byte{make([]byte, size)}, messages), nil)...))
	}
	slow := count(time.Second / perSecond)
	flood(4 * perSecond)
	if got := <-slow; got != 4*perSecond {
		t.Errorf("alone, the slow listener got %d of %d", got, 4*perSecond)
	}
	quick := count(0)
	flood(20 * perSecond)
	if all, some := <-quick, <-slow; all != 20*perSecond || some >= all {
		t.Errorf("of %d, the quick listener got %d and the slow one %d", 20*perSecond, all, some)
	}
}

func TestMessagesGoDirectAndOutliveTheNode(t *testing.T) {
	node := start(t)
	sender := newSender(t, node, "events")
	if err := sender.Send(t.Context(), []byte("unheard")); !errors.Is(err, client.ErrNoListener) {
		t.Fatalf("with no listener: %v", err)
	}
	receiver, err := listener.OneWay(t.Context(), node.Credentials(node.Operator), "events")
	assert.OK(t, err)
	defer receiver.Shutdown(canceled())
	assert.OK(t, sender.Send(t.Context(), []byte("one"), []byte("two")))
	receives(t, receiver, "one")
	receives(t, receiver, "two")
	testbed.Eventually(t, "the link is direct", func() bool { return receiver.Status().Links[0].Route == "direct" })
	node.Kill()
	assert.OK(t, sender.Send(t.Context(), []byte("three")))
	receives(t, receiver, "three")
}

func TestRelayedMessagesSurviveARestart(t *testing.T) {
	node := start(t)
	receiver, err := listener.Multicast(t.Context(), node.Credentials(node.Operator), "events", listener.NoDirect())
	assert.OK(t, err)
	defer receiver.Shutdown(canceled())
	sender := newSender(t, node, "events", client.NoDirect())
	assert.OK(t, sender.Send(t.Context(), []byte("before")))
	receives(t, receiver, "before")
	node.Kill()
	assert.OK(t, sender.Send(t.Context(), []byte("during")))
	node.Restart()
	assert.OK(t, sender.Send(t.Context(), []byte("after")))
	receives(t, receiver, "during")
	receives(t, receiver, "after")
}

func canceled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
