package certs

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/testbed/assert"
)

func TestAHandshakeWaitsOnlySoLongForAnOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "app.example.com"
		other, own := twoNodes(t)
		// The order is the other node's, so this one asks no authority.
		assert.OK(t, other.Lock(t.Context(), "issue_cert_"+name))
		defer other.held["issue_cert_"+name].stop()
		a := NewACME(ACMEConfig{
			Email: "operator@example.com", Directory: "https://127.0.0.1:1/", Store: own.directory, TLS: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)},
			InUse: func(string) bool { return true }, Log: slog.New(slog.DiscardHandler),
		})
		ctx, cancel := context.WithCancel(t.Context())
		go a.Run(ctx)
		began := time.Now()
		assert.Equal(t, "the certificate", a.Certificate(ctx, name), nil)
		assert.Equal(t, "the wait", time.Since(began), 8*time.Second)
		cancel()
		time.Sleep(time.Second) // for the order to notice
	})
}
