package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/inspect"
	"example.com/halfway/internal/status"
	listener "example.com/halfway/listener-agent"
)

func exposeCommand(a *app) *cobra.Command {
	var flags exposeFlags
	command := &cobra.Command{
		Use:   "expose PATH TARGET",
		Short: "Serve a name by connecting its consumers to a target",
		Long: "Serve a name by connecting its consumers to TARGET: a port on this machine, HOST:PORT, " +
			"or a tcp://, udp://, unix://, http://, https:// or h2c:// URL.",
		Example: "  halfway expose office/db 5432\n" +
			"  halfway expose demo http://localhost:3000 --public --inspect\n" +
			"  halfway expose office/dns udp://localhost:53 --public --port 20053",
		Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return expose(command.Context(), a, &flags, args[0], args[1])
		},
	}
	flags.add(command.Flags())
	return command
}

func expose(ctx context.Context, a *app, flags *exposeFlags, path, target string) error {
	options, err := flags.options(a)
	if err != nil {
		return err
	}
	c, err := a.credentials()
	if err != nil {
		return err
	}
	started := a.publishStart(status.Expose, path, target)
	e, err := flags.start(ctx, a, c, path, target, options)
	started()
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer a.publishListener(status.Expose, path, target, e.Endpoint)()
	ready := e.ready(path, target, flags.public)
	_ = a.print(ready, func(w io.Writer) { e.describe(w, ready, flags.public, isTerminal(a.stdout)) })
	return flags.await(ctx, e, e.Shutdown)
}

// exposure is a running `expose`.
type exposure struct {
	*listener.Endpoint
	inspector *inspect.Server // or nil
}

// start exposes a target with what options returned, and any more.
func (f *exposeFlags) start(ctx context.Context, a *app, c credentials.Credentials, path, target string, options []listener.Option) (_ *exposure, err error) {
	e := &exposure{}
	if f.inspect {
		recorder := inspect.NewRecorder(int64(f.inspectMemory))
		if e.inspector, err = inspect.Listen(ctx, recorder, path, f.inspectAddress); err != nil {
			return nil, err
		}
		options = append(options, listener.Intercept(recorder.Wrap))
	}
	if e.Endpoint, err = listener.Expose(ctx, c, path, target, options...); err != nil {
		e.inspector.Close()
		return nil, err
	}
	if e.inspector != nil {
		e.inspector.Start(a.logger())
	}
	return e, nil
}

// Shutdown is the endpoint's, and closes the inspector.
func (e *exposure) Shutdown(ctx context.Context) {
	e.Endpoint.Shutdown(ctx)
	e.inspector.Close()
}

func (e *exposure) ready(path, target string, public bool) event {
	ready := event{Event: "ready", Address: cmp.Or(e.PublicPort(), path), Path: path, Target: target, Fingerprint: e.Fingerprint(), URL: e.URL()}
	if public && e.URL() != "" {
		ready.Address = e.URL()
	}
	if e.inspector != nil {
		ready.Inspector = e.inspector.URL
	}
	return ready
}

func (e *exposure) describe(w io.Writer, ready event, public, toTerminal bool) {
	path := printable(ready.Path)
	fmt.Fprintf(w, "Serving %s from %s\n", path, printable(ready.Target))
	switch {
	case public && ready.Address != ready.Path:
		fmt.Fprintf(w, "Public at %s\n", printable(ready.Address))
	case ready.URL != "":
		fmt.Fprintf(w, "At %s, with a token from: halfway token %s\n", printable(ready.URL), path)
	}
	if public && ready.URL == "" && !strings.Contains(ready.Target, "://") {
		fmt.Fprint(w, "For a web server, write the target as http://HOST:PORT to get a URL\n")
	}
	fmt.Fprintf(w, "Reach it with: halfway connect %s\nFingerprint, for --pin: %s\n", path, ready.Fingerprint)
	switch {
	case e.inspector != nil && toTerminal:
		fmt.Fprintf(w, "Inspector: %s\n", e.inspector.Page())
	case e.inspector != nil:
		fmt.Fprintf(w, "Inspector: %s; for the link that opens it, run: halfway inspect url\n", ready.Inspector)
	}
}
