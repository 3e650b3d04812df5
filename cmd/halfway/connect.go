package main

import (
	"cmp"
	"context"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/status"
)

// clientFlags are those of the commands that reach a name.
type clientFlags struct {
	linkFlags
	pins []string
}

func (f *clientFlags) add(flags *pflag.FlagSet) {
	f.linkFlags.add(flags)
	flags.StringSliceVar(&f.pins, "pin", nil, "admit only a listener with this `fingerprint`; repeatable")
}

func (f *clientFlags) options(a *app) ([]client.Option, error) {
	webSocket, err := f.webSocket()
	options := []client.Option{client.Logger(a.logger()), client.OfflineGrace(f.offlineGrace), client.Pin(f.pins...)}
	if f.noDirect {
		options = append(options, client.NoDirect())
	}
	if webSocket {
		options = append(options, client.WebSocketOnly())
	}
	return options, err
}

func (f *clientFlags) client(a *app) (*client.Client, error) {
	options, err := f.options(a)
	if err != nil {
		return nil, err
	}
	c, err := a.credentials()
	if err != nil {
		return nil, err
	}
	return client.New(c, options...)
}

func connectCommand(a *app) *cobra.Command {
	var flags clientFlags
	command := &cobra.Command{
		Use:   "connect PATH [LOCAL]",
		Short: "Make a name reachable on this machine",
		Long: "Make a name reachable at LOCAL: a port on loopback, HOST:PORT, udp://HOST:PORT, unix://PATH, or - for standard input and output. " +
			"Without LOCAL it takes a free port.",
		Example: "  halfway connect office/db 15432\n" +
			"  ssh -o ProxyCommand='halfway connect office/ssh -' user@office",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			c, err := flags.client(a)
			if err != nil {
				return err
			}
			defer func() { _ = c.Close() }()
			args = append(args, "")
			if args[1] == "-" {
				defer a.publishClient(status.Connect, args[0], "-", c)()
				return connectStandardStreams(command.Context(), a, c, args[0])
			}
			return connect(command.Context(), a, c, &flags, args[0], args[1])
		},
	}
	flags.add(command.Flags())
	return command
}

func connect(ctx context.Context, a *app, c *client.Client, flags *clientFlags, path, local string) error {
	started := a.publishStart(status.Connect, path, local)
	forwarder, err := c.Forward(ctx, path, local)
	started()
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer a.publishClient(status.Connect, path, forwarder.Addr().String(), c)()
	announceForwarder(a, forwarder, path)

	var reporting sync.WaitGroup
	defer reporting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reporting.Go(func() {
		for link := range forwarder.Routes(ctx) {
			_ = a.printLine(event{Event: "route", Route: link.Route, Carrier: link.Carrier}, "Route: %s (%s)", link.Route, link.Carrier)
		}
	})
	return flags.await(ctx, c, func(ctx context.Context) {
		forwarder.Shutdown(ctx)
		c.Shutdown(ctx)
	})
}

func announceForwarder(a *app, forwarder *client.Forwarder, path string) {
	ready := event{Event: "ready", Address: forwarder.Addr().String(), Path: path, URL: forwarder.URL()}
	shown := cmp.Or(ready.URL, ready.Address)
	if forwarder.Addr().Network() == "udp" {
		shown = "udp://" + ready.Address
	}
	_ = a.printLine(ready, "Forwarding %s to %s", shown, ready.Path)
}
