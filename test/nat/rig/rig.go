// Package rig runs the built binary in a NAT lab, for tests and benchmarks: a
// node on the server, a consumer on host A and a listener on host B.
package rig

import (
	"net"
	"os/exec"
	"strings"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
)

// Rig is a lab with a node running in it.
type Rig struct {
	*natlab.Lab
	Node *testbed.Node

	t testbed.T
}

// Start builds a lab and starts its node. Both go when the test ends.
func Start(t testbed.T, config natlab.Config) *Rig {
	t.Helper()
	testbed.Binary(t) // before the strays begin, since they are few
	r := &Rig{t: t}
	var err error
	r.Lab, err = natlab.Up(config)
	r.Must(err)
	t.Cleanup(func() { r.Must(r.Close()) })

	server := testbed.NewClient(t)
	server.Prefix = r.Prefix(natlab.Server)
	r.Node = server.StartNode("--listen", ":7443", "--host", natlab.ServerIP)
	return r
}

// Must ends the test if err is not nil.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// On returns the operator, seated at host.
func (r *Rig) On(host natlab.Host) testbed.Client { return r.Move(r.Node.Operator, host) }

// Move returns client, seated at host.
func (r *Rig) Move(client testbed.Client, host natlab.Host) testbed.Client {
	client.Prefix = r.Prefix(host)
	return client
}

// Load returns the tunnelload command on host.
func (r *Rig) Load(host natlab.Host, args ...string) *exec.Cmd {
	r.t.Helper()
	return r.Command(host, append([]string{testbed.Build(r.t, "test/tools/tunnelload")}, args...)...)
}

// LoadBackend runs tunnelload's backend on host, and returns its address.
func (r *Rig) LoadBackend(host natlab.Host) string {
	r.t.Helper()
	backend := testbed.Start(r.t, r.Load(host, "serve", "127.0.0.1:0"))
	testbed.Eventually(r.t, "the backend listens", func() bool { return backend.Output() != "" })
	return strings.TrimSpace(strings.TrimPrefix(backend.Output(), "listening on"))
}

// Backend serves each connection on host's loopback with handle, and returns its address.
func (r *Rig) Backend(host natlab.Host, handle func(net.Conn)) string {
	r.t.Helper()
	listener, err := r.Listen(host, "127.0.0.1:0")
	r.Must(err)
	testbed.ServeOn(r.t, listener, handle)
	return listener.Addr().String()
}
