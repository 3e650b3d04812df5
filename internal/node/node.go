// Package node assembles a Halfway node: its port, front ends, store, rendezvous
// and broker. Each area is wired in a file of its own.
package node

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/pki"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Node is a running node. Its fields are set by Start and then only read.
type Node struct {
	id        string // new at each start
	config    Config
	log       *slog.Logger
	audit     *slog.Logger // connections, refusals and key changes
	metrics   *prometheus.Registry
	listeners []net.Listener
	admin     net.Listener
	hosts     []host

	store     store.Store
	directory *directory.Directory
	keys      *keys.Keyring
	tree      *registry.Tree
	authority *pki.Authority
	gate      *gate.Gate
	api       *native.API
	port      *port.Port
	routes    *routes

	cluster   clusterPart
	relay     relayPart
	public    publicPart
	messaging messagingPart
	hubs      hubsPart

	ready atomic.Bool
	// serving ends when the node starts to drain, running once it has.
	serving, running         context.Context
	stopServing, stopRunning context.CancelFunc
	workers                  sync.WaitGroup
	drainers                 []func(context.Context)
	closers                  []func()
}

func newNode(ctx context.Context, config Config) *Node {
	n := &Node{
		id: rand.Text()[:wire.NodeIDLength], config: config, log: config.Log, audit: config.Log,
		metrics: prometheus.NewRegistry(), routes: newRoutes(), port: &port.Port{Log: config.Log, Other: map[string]func(*tls.Conn){}},
	}
	n.running, n.stopRunning = context.WithCancel(context.WithoutCancel(ctx))
	n.serving, n.stopServing = context.WithCancel(n.running)
	return n
}

// Start returns a node that is ready. ctx bounds only the start: call Shutdown.
func Start(ctx context.Context, config Config) (*Node, error) {
	n := newNode(ctx, config)
	for _, step := range []func(context.Context) error{
		n.bind, n.openStore, n.openDirectory, n.wireWatch, n.wireIdentity, n.wireNative, n.wireCluster,
		n.wireRelay, n.wireSTUN, n.wirePublic, n.wireOneWay, n.wireHybrid, n.wireCertificates,
		n.wireMessaging, n.wireHubs, n.wireAMQP, n.wireBackup, n.wireConsole,
		n.servePort, n.serveAdmin,
	} {
		if err := step(ctx); err != nil {
			n.Shutdown()
			return nil, err
		}
	}
	n.ready.Store(true)
	return n, nil
}

// bind takes the ports first, so that a clash is reported before any data is touched.
func (n *Node) bind(ctx context.Context) (err error) {
	listen := func(flag, address string) (net.Listener, error) {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			code := fault.Unavailable
			if _, _, malformed := net.SplitHostPort(address); malformed != nil {
				code = fault.Invalid
			}
			return nil, fault.New(code, "%w; pass another HOST:PORT to --%s", err, flag)
		}
		n.onClose(func() { _ = l.Close() })
		return l, nil
	}
	for _, address := range n.config.Listen {
		l, err := listen("listen", address)
		if err != nil {
			return err
		}
		n.listeners = append(n.listeners, l)
	}
	if len(n.listeners) == 0 || len(n.config.Hosts) == 0 {
		return fault.New(fault.Invalid, "--listen and --host cannot be empty; leave them out for the defaults")
	}
	if n.admin, err = listen("admin", n.config.Admin); err != nil {
		return err
	}
	n.hosts, err = parseHosts(n.config.Hosts, addressOf(n.listeners[0]).Port)
	return err
}

// sharedStoreFile marks the data folder of a node whose store is in PostgreSQL.
const sharedStoreFile = "uses-postgresql"

func (n *Node) openStore(ctx context.Context) (err error) {
	if n.config.DataDir == "" {
		return fault.New(fault.Invalid, "this user has no data folder; pass --data DIR")
	}
	if err := os.MkdirAll(n.config.DataDir, 0o700); err != nil {
		return fault.New(fault.Invalid, "cannot make the data folder: %w; pass another --data", err)
	}
	marker := filepath.Join(n.config.DataDir, sharedStoreFile)
	if _, err := os.Stat(marker); err == nil && n.config.StoreURL == "" {
		return fault.New(fault.Invalid, "this node last ran with --store, and without it would serve other data than its cluster; "+
			"pass --store or set HALFWAY_STORE, or to use the embedded store, remove %s", marker)
	}
	if n.store, err = n.awaitStore(ctx); err != nil {
		return err
	}
	n.onClose(func() {
		if err := n.store.Close(); err != nil {
			n.log.Error("cannot close the store", "error", err)
		}
	})
	if n.config.StoreURL != "" {
		return n.writeFile(sharedStoreFile, "While this file is here, the node does not start without --store.\n", 0o644)
	}
	return nil
}

func (n *Node) openDirectory(ctx context.Context) (err error) {
	if n.directory, err = directory.Open(ctx, n.store, n.config.StoreURL != "", n.log); err != nil {
		return err
	}
	n.onClose(n.directory.Close)
	n.keys, n.tree = keys.New(n.directory), registry.New(n.directory)
	n.gate = &gate.Gate{Keys: n.keys, Tree: n.tree, Hosts: n.hostNames(), TrustedProxies: n.config.TrustedProxies}
	return nil
}

// awaitStore waits for a database that is not up yet.
func (n *Node) awaitStore(ctx context.Context) (store.Store, error) {
	for {
		opened, err := engine.Open(ctx, engine.Config{DataDir: n.config.DataDir, URL: n.config.StoreURL, Logger: n.log})
		if n.config.StoreURL == "" || !fault.Retryable(err) {
			return opened, err
		}
		n.log.Warn("waiting for the store", "error", err)
		if !wait.Sleep(ctx, time.Second) {
			return nil, err
		}
	}
}

// onDrain registers what stops taking work and waits for the work in hand. All
// such functions run at once, and must return soon after their context ends.
func (n *Node) onDrain(drain func(context.Context)) { n.drainers = append(n.drainers, drain) }

// spawn runs work until its context ends, which is after the drain.
func (n *Node) spawn(work func(context.Context)) { n.workers.Go(func() { work(n.running) }) }

// onClose registers what runs last, in reverse order, once all workers have ended.
func (n *Node) onClose(release func()) { n.closers = append(n.closers, release) }

// Shutdown stops new work, drains for at most the drain timeout, and closes.
func (n *Node) Shutdown() {
	n.ready.Store(false)
	n.stopServing()
	ctx, cancel := context.WithTimeout(n.running, n.config.DrainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, drain := range n.drainers {
		draining.Go(func() { drain(ctx) })
	}
	draining.Wait()
	n.stopRunning()
	n.workers.Wait()
	for _, release := range slices.Backward(n.closers) {
		release()
	}
}

// Address is the first address that the node listens on.
func (n *Node) Address() string { return n.listeners[0].Addr().String() }

// AdminAddress is where the console, health and metrics are.
func (n *Node) AdminAddress() string { return n.admin.Addr().String() }

// Host is the name and port that clients are told to dial.
func (n *Node) Host() string { return n.hosts[0].String() }
