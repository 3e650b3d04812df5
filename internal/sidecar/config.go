// Package sidecar keeps many entries running on one control channel, and in step
// with a file. What an entry does is the caller's: it is a command with its flags.
package sidecar

import (
	"context"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/status"
)

// MaxEntries bounds a file.
const MaxEntries = 10_000

// Config is what a file asks for.
type Config struct {
	Credentials credentials.Credentials
	// Admin is the address of the probes and metrics, or "".
	Admin   string
	Entries []Spec
}

// ID tells a file's entries apart.
type ID struct {
	Kind, Path string
	// Address is the target or the local address, as the file has it.
	Address string
}

// Spec is one entry.
type Spec struct {
	ID
	// Version changes with anything that needs the entry to be started again.
	Version      string
	DrainTimeout time.Duration
	// Start waits while the node is out of reach. ctx bounds only that wait.
	Start func(ctx context.Context, session *agent.Session) (Instance, error)
}

// Instance is an entry that has started.
type Instance interface {
	// Announce tells the user that it is ready, and of what follows until ctx ends.
	Announce(ctx context.Context)
	Status() status.Entry
	// Done is closed if the node refuses it, and Err says why.
	Done() <-chan struct{}
	Err() error
	// Shutdown frees its name or port at once, and waits until the open connections
	// end or ctx does.
	Shutdown(ctx context.Context)
}

// Event is something that happened to the sidecar or, if it has an ID, to an entry.
type Event struct {
	Name string
	ID
	Error string
	// Changes is set for Reloaded.
	Changes *Changes
}

// Changes counts what a reload did to the entries.
type Changes struct {
	Started   int `json:"started"`
	Stopped   int `json:"stopped"`
	Unchanged int `json:"unchanged"`
}

// The names of events.
const (
	Idle         = "ready" // of a sidecar that starts with no entries
	Failed       = "failed"
	Stopped      = "stopped"
	Reloaded     = "reloaded"
	ReloadFailed = "reload-failed"
)
