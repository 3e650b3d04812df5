package sidecar

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
)

// Options are what a sidecar needs from its command.
type Options struct {
	// Path is the file, for reports.
	Path string
	// Load reads the configuration, and watches each file that it reads.
	Load   func(Files) (Config, error)
	Notify func(Event)
	Log    *slog.Logger
}

// Sidecar is a running configuration.
type Sidecar struct {
	options Options
	workers sync.WaitGroup // the entries, and whatever waits for them

	// Only Run uses these.
	watcher watcher
	admin   *admin   // or nil
	pending *pending // or nil

	// Only Run changes these, but for entries taking themselves out of leaving.
	mu          sync.Mutex
	channel     *channel
	entries     []*entry // in the file's order
	leaving     map[*entry]struct{}
	stopping    bool
	configError string
	adminAt     string
	reloads     map[string]int // by the event's name
}

// channel is a session, with the entries that have yet to finish with it.
type channel struct {
	*agent.Session
	credentials credentials.Credentials
	users       sync.WaitGroup
}

func (s *Sidecar) connect(c credentials.Credentials) (*channel, error) {
	session, err := agent.Connect(c, s.options.Log)
	return &channel{Session: session, credentials: c}, err
}

// release closes a channel once its entries have drained.
func (s *Sidecar) release(c *channel) {
	s.workers.Go(func() {
		c.users.Wait()
		c.Close()
	})
}

// Start loads the configuration and starts its entries. Run must follow.
func Start(options Options) (*Sidecar, error) {
	s := &Sidecar{options: options, watcher: watcher{read: Files{}}, leaving: map[*entry]struct{}{}, reloads: map[string]int{}}
	config, err := options.Load(s.watcher.read)
	if err != nil {
		return nil, err
	}
	if s.channel, err = s.connect(config.Credentials); err != nil {
		return nil, err
	}
	// Entries are listed before the first probe is answered.
	listener, err := listenAdmin(config.Admin)
	if err != nil {
		s.channel.Close()
		return nil, err
	}
	s.setAdminAddress(listener)
	s.reconcile(config.Entries, s.channel)
	s.admin = s.serveAdmin(config.Admin, listener)
	if len(config.Entries) == 0 {
		options.Notify(Event{Name: Idle, ID: ID{Address: s.AdminAddress()}})
	}
	return s, nil
}

// Run follows the file until ctx ends or the node refuses the key, and then drains.
func (s *Sidecar) Run(ctx context.Context, reload <-chan os.Signal) error {
	defer s.stop()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-reload:
			s.reload()
		case <-ticker.C:
			if s.settle(); s.watcher.changed() {
				s.reload()
			}
		case <-s.channel.Context().Done():
			// The key's successor may have been saved a moment ago.
			if !s.watcher.read.now().equal(s.watcher.read) {
				s.reload()
			}
			if s.pending == nil {
				return context.Cause(s.channel.Context())
			}
			s.adopt()
		}
	}
}

func (s *Sidecar) stop() {
	s.abandon()
	s.mu.Lock()
	s.stopping = true
	for _, e := range s.entries {
		e.drain()
	}
	for e := range s.leaving {
		e.drain()
	}
	s.mu.Unlock()
	s.release(s.channel)
	s.workers.Wait()
	s.admin.close()
}
