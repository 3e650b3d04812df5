package nat_test

import (
	"net/http"
	"strings"
	"testing"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

func output(r *rig.Rig, host natlab.Host, words ...string) string {
	text, err := r.Command(host, words...).Output()
	r.Must(err)
	return strings.TrimSpace(string(text))
}

// countPackets counts, from now on, what host sends that matches an nftables expression.
func countPackets(r *rig.Rig, host natlab.Host, match string) (none func() bool) {
	output(r, host, "nft", "table inet watch { chain out { type filter hook output priority 0; "+match+" counter; }; }")
	return func() bool {
		return strings.Contains(output(r, host, "nft", "list", "table", "inet", "watch"), "packets 0 ")
	}
}

func TestWithALoopbackNodeNothingLeavesLoopback(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, natlab.Config{A: natlab.Open, B: natlab.Open})
	silent := countPackets(r, natlab.B, "ip daddr != 127.0.0.0/8")
	operator := r.Move(testbed.NewClient(t), natlab.B).StartNode().Operator
	expose(r, operator)
	consumer := r.Connect(operator, natlab.B, endpoint)
	consumer.AwaitRoute("direct")
	checkEchoes(t, consumer)
	if !silent() {
		t.Error("packets were sent to other addresses")
	}
}

func TestNoDirectSendsOnlyToTheNode(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, natlab.Config{A: natlab.Open, B: natlab.Open})
	const beyondTheRelay = `oifname "eth0" meta l4proto . ip daddr != { tcp . ` + natlab.ServerIP + ` }`
	silentA, silentB := countPackets(r, natlab.A, beyondTheRelay), countPackets(r, natlab.B, beyondTheRelay)

	expose(r, r.Node.Operator, "--no-direct")
	shy := r.Connect(r.Node.Operator, natlab.A, endpoint, "--no-direct")
	checkEchoes(t, shy)
	if !silentA() {
		t.Error("the consumer probed")
	}
	eager := r.Connect(r.Node.Operator, natlab.A, endpoint)
	eager.AwaitLog("--no-direct")
	checkEchoes(t, eager)
	if !silentB() {
		t.Error("the listener probed")
	}
	if shy.Route() != "relayed" || eager.Route() != "relayed" {
		t.Errorf("routes: %v and %v", shy.Routes(), eager.Routes())
	}
}

func TestPortsAreOpenOnlyDuringAnAttempt(t *testing.T) {
	eachCarrier(t, func(t *testing.T, r *rig.Rig) {
		consumer := tunnel(r)
		consumer.AwaitRoute("direct")
		consumer.Stop()
		testbed.Eventually(t, "only the backend listens beside the listener", func() bool {
			return !strings.Contains(output(r, natlab.B, "ss", "--listening", "--tcp", "--udp", "--numeric", "--no-header"), "\n")
		})
	})
}

func TestTheSTUNSecretNeedsAKey(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	if answer := testbed.Fetch(t, node.HTTP(), http.MethodGet, node.URL("/$api/stun"), ""); answer.Status != http.StatusUnauthorized {
		t.Errorf("got %+v", answer)
	}
}
