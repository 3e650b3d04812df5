package client

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/testbed/assert"
)

func TestAProxysCallerMustNameAHost(t *testing.T) {
	for _, said := range [][]byte{{}, {socksVersion}} {
		synctest.Test(t, func(t *testing.T) {
			p := &Proxy{client: &Client{settings: settings{log: slog.New(slog.DiscardHandler)}}, callers: newCallers()}
			near, far := net.Pipe()
			go p.serve(far)
			began := time.Now()
			assert.Must(near.Write(said))(t)
			assert.Must(io.ReadAll(near))(t)
			assert.Equal(t, "the wait", time.Since(began), 30*time.Second)
		})
	}
}
