package nat_test

import (
	"errors"
	"io"
	"syscall"
	"testing"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/wire"
	"example.com/halfway/test/nat/rig"
)

// eachCarrier runs test between NATs that allow direct TCP, and between ones that need QUIC.
func eachCarrier(t *testing.T, test func(*testing.T, *rig.Rig)) {
	t.Parallel()
	for name, kind := range map[string]natlab.Kind{"tcp": natlab.Open, "quic": natlab.PortRestricted} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.Start(t, natlab.Config{A: natlab.PortRestricted, B: kind}))
		})
	}
}

func TestATransferOutlivesEveryChangeOfRoute(t *testing.T) {
	eachCarrier(t, func(t *testing.T, r *rig.Rig) {
		r.Must(r.Block(natlab.UDP))
		r.Must(r.Block(natlab.Direct))
		consumer := tunnel(r)
		x := startTransfer(t, consumer.Dial())
		x.awaitProgress("through the node")
		consumer.AwaitLog("no direct path")

		r.Must(r.Unblock(natlab.UDP))
		r.Must(r.Unblock(natlab.Direct))
		consumer.AwaitRoute("direct")
		x.awaitProgress("after the upgrade")

		r.Must(r.Block(natlab.ToServer))
		x.awaitProgress("with the node cut off")
		checkEchoes(t, consumer)

		r.Must(r.Unblock(natlab.ToServer))
		x.takeStall()
		r.Must(r.Block(natlab.Direct))
		consumer.AwaitRoute("relayed")
		x.awaitProgress("after the fall-back")
		stall := x.takeStall()
		if t.Logf("the fall-back stalled for %v", stall); stall >= 3*time.Second {
			t.Error("that is too long")
		}

		r.Must(r.Unblock(natlab.Direct))
		consumer.AwaitRoute("direct")
		x.awaitProgress("after the second upgrade")
		x.finish()
	})
}

func TestDirectStreamsAreFaithful(t *testing.T) {
	eachCarrier(t, func(t *testing.T, r *rig.Rig) {
		r.On(natlab.B).Serve("expose", endpoint, r.LoadBackend(natlab.B))
		consumer := r.Connect(r.Node.Operator, natlab.A, endpoint)
		consumer.AwaitRoute("direct")
		if report, err := r.Load(natlab.A, "check", "-timeout", testbed.Patience.String(), consumer.Address).CombinedOutput(); err != nil {
			t.Errorf("%v:\n%s", err, report)
		}
	})
}

func TestAPathThatTurnsLossyIsLeft(t *testing.T) {
	eachCarrier(t, func(t *testing.T, r *rig.Rig) {
		consumer := tunnel(r)
		consumer.AwaitRoute("direct")
		x := startTransfer(t, consumer.Dial())
		r.Must(r.Lose(20))
		consumer.AwaitRoute("relayed")
		x.awaitProgress("after the fall-back")
		x.finish()
	})
}

func TestATransferThatLossHoldsBackMovesToTheRelay(t *testing.T) {
	t.Parallel()
	for _, direction := range []string{"down_1", "up_1"} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, natlab.Config{A: natlab.PortRestricted, B: natlab.PortRestricted, RTT: 20 * time.Millisecond})
			r.On(natlab.B).Serve("expose", endpoint, r.LoadBackend(natlab.B))
			consumer := r.Connect(r.Node.Operator, natlab.A, endpoint)
			consumer.AwaitRoute("direct")
			r.Must(r.Lose(2))
			testbed.Start(t, r.Load(natlab.A, "run", "-d", testbed.Patience.String(), "-only", direction, consumer.Address))
			consumer.AwaitLog("trying the relay")
			consumer.AwaitRoute("relayed")
		})
	}
}

func TestAMovedHostGoesDirectAgain(t *testing.T) {
	t.Parallel()
	for _, host := range []natlab.Host{natlab.A, natlab.B} {
		t.Run(string(host), func(t *testing.T) {
			t.Parallel()
			checkSurvivesAMove(t, host)
		})
	}
}

func checkSurvivesAMove(t *testing.T, host natlab.Host) {
	r := rig.Start(t, natlab.Config{A: natlab.PortRestricted, B: natlab.PortRestricted})
	consumer := tunnel(r)
	consumer.AwaitRoute("direct")
	x := startTransfer(t, consumer.Dial())

	before := len(consumer.Routes())
	r.Must(r.Renumber(host))
	testbed.Eventually(t, "the link is direct again", func() bool { return len(consumer.Routes()) > before && consumer.Route() == "direct" })
	x.awaitProgress("from the new address")
	stall := x.takeStall()
	if t.Logf("the move stalled it for %v", stall); stall >= wire.Heartbeat {
		t.Error("that is as if only the heartbeat had noticed")
	}
	x.finish()
}

func TestRevokingEitherKeyEndsADirectLink(t *testing.T) {
	eachCarrier(t, func(t *testing.T, r *rig.Rig) {
		operator := r.On(natlab.Server)
		expose(r, operator.Key("listener", "listen", endpoint))
		for _, step := range []struct{ sender, revoked string }{{"first", "first"}, {"second", "listener"}} {
			consumer := r.Connect(operator.Key(step.sender, "send", endpoint), natlab.A, endpoint)
			consumer.AwaitRoute("direct")
			conn := consumer.Dial()
			_, _ = conn.Write([]byte{1})
			_, err := io.ReadFull(conn, make([]byte, 1))
			r.Must(err)

			operator.Run("key", "revoke", step.revoked)
			_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("after revoking %s the connection reads %v, want a reset", step.revoked, err)
			}
		}
	})
}
