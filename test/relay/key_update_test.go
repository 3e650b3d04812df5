package relay_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestAnUpdatedKeyIsJudgedAfresh(t *testing.T) {
	t.Parallel()
	operator := testbed.StartNode(t).Operator
	target := assert.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	testbed.ServeOn(t, target, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	office, guest := operator.Key("office", "listen", "office"), operator.Key("guest", "send", "office", "--expires", "1h")
	expose, connect := office.Serve("expose", "office/echo", target.Addr().String()), guest.Serve("connect", "office/echo")
	echoes := func(conn net.Conn) bool {
		_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
		_, _ = conn.Write([]byte{1})
		n, _ := conn.Read(make([]byte, 1))
		return n == 1
	}
	dial := func() net.Conn {
		conn := assert.Must(net.Dial("tcp", connect.Address))(t)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	open := func() (conn net.Conn) {
		testbed.Eventually(t, "a connection passes", func() bool { conn = dial(); return echoes(conn) })
		return conn
	}
	update := func(args ...string) {
		conn := open()
		operator.Run(append([]string{"key", "update"}, args...)...)
		testbed.Eventually(t, "the open connection is cut", func() bool { return !echoes(conn) })
	}

	update("guest", "--expires", "never")
	assert.Equal(t, "the expiry", testbed.JSON[native.Identity](guest, "whoami").Expires, time.Time{})
	update("office", "--rights", "listen,send")
	for connect.Event("route")["route"] != "direct" {
	}
	update("guest", "--path", "office/other")
	assert.Equal(t, "a connection outside the new path passes", echoes(dial()), false)
	guest.Try("connect", "office/echo", "-").Expect(t, 3, "covers only")

	operator.Run("key", "update", "office", "--rights", "send")
	assert.Equal(t, "the exit status of a listener that may no longer listen", expose.Wait(), 3)
}

func TestAzuresSDKIsJudgedAfreshToo(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Run("queue", "create", "orders")
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	options := &azservicebus.ClientOptions{TLSConfig: node.TLS(), RetryOptions: azservicebus.RetryOptions{RetryDelay: 50 * time.Millisecond}}
	bus := assert.Must(azservicebus.NewClientFromConnectionString(node.Operator.Key("shop", "send", "/").ConnectionString(), options))(t)
	defer bus.Close(ctx)
	sender := assert.Must(bus.NewSender("orders", nil))(t)
	send := func() error { return sender.SendMessage(ctx, &azservicebus.Message{}, nil) }
	assert.OK(t, send())
	node.Operator.Run("key", "update", "shop", "--path", "orders")
	assert.OK(t, send())
	node.Operator.Run("key", "update", "shop", "--rights", "listen")
	if refusal, _ := errors.AsType[*azservicebus.Error](send()); refusal == nil || refusal.Code != azservicebus.CodeUnauthorizedAccess {
		t.Errorf("without the right, sending gives %v", refusal)
	}
}

func TestNoUpdateWidensAKeyPastItsManager(t *testing.T) {
	t.Parallel()
	operator := testbed.StartNode(t).Operator
	manager := operator.Key("manager", "manage", "office", "--expires", "1d")
	manager.Key("guest", "send", "office/ssh", "--expires", "1h")
	for _, name := range []string{"guest", "manager"} {
		for _, flags := range [][2]string{{"--path", "/"}, {"--rights", "publish"}, {"--expires", "2d"}, {"--expires", "never"}, {"--domain", "example.com"}} {
			manager.Try("key", "update", name, flags[0], flags[1]).Expect(t, 3)
		}
	}
	manager.Try("key", "update", "invite", "--path", "office").Expect(t, 1, "there is no key")
	operator.Try("key", "update", "RootManageSharedAccessKey", "--expires", "1h").Expect(t, 1, "make a narrower key")
	operator.Try("key", "update", "guest", "--path", "").Expect(t, 2, "is empty")
	assert.Contains(t, manager.Run("key", "update", "guest", "--path", "office", "--expires", "12h"), "Key guest may send on /office.")
}
