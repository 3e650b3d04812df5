package azure_test

import (
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
)

func TestFiveThousandConnectionsEachGetAMessage(t *testing.T) {
	const count = 5000
	r := start(t)
	r.cli.Run("queue", "create", "q")
	before := r.node.Memory("VmRSS")
	var receivers []*amqp.Receiver
	for range count {
		_, session := r.dial(r.cli)
		receivers = append(receivers, must(session.NewReceiver(r.ctx, "q", &amqp.ReceiverOptions{Credit: 1}))(r))
	}
	r.cli.WithInput(strings.Repeat("a\n", count)).Run("send", "q", "--lines")
	for _, receiver := range receivers {
		must(receiver.Receive(r.ctx, nil))(r)
	}
	each := (r.node.Memory("VmRSS") - before) / count
	if t.Logf("%d bytes of the node's memory each", each); each > 100<<10 {
		t.Errorf("a connection takes %d bytes", each)
	}
	if !strings.Contains(r.node.Metrics(), "halfway_amqp_connections 5000") {
		t.Error("the metrics do not count them")
	}
}
