package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/spf13/pflag"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
)

// linkFlags are those that every agent command has.
type linkFlags struct {
	noDirect     bool
	transport    string
	offlineGrace time.Duration
	drainTimeout time.Duration
}

func (f *linkFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.noDirect, "no-direct", false, "stay relayed: reveal no address and open no port")
	flags.StringVar(&f.transport, "transport", "auto", "the relayed carrier: `auto|websocket`")
	durationVar(flags, &f.offlineGrace, "offline-grace", agent.DefaultOfflineGrace, "how long links outlive an unreachable node")
	drainTimeoutFlag(flags, &f.drainTimeout)
}

func (f *linkFlags) webSocket() (bool, error) {
	if f.transport != "auto" && f.transport != "websocket" {
		return false, fault.New(fault.Invalid, "--transport %q is neither auto nor websocket", f.transport)
	}
	return f.transport == "websocket", nil
}

// running is an agent that a command keeps going.
type running interface {
	Done() <-chan struct{}
	Err() error
}

// await waits for a signal or for the agent to be refused, and then shuts down.
func (f *linkFlags) await(ctx context.Context, agent running, shutdown func(context.Context)) error {
	select {
	case <-ctx.Done():
	case <-agent.Done():
	}
	err := agent.Err()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.drainTimeout)
	defer cancel()
	shutdown(draining)
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
